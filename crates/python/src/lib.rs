//! The extension module `restride._restride`: NumPy's arguments in, restride's calls out.
//!
//! An object becomes an operand (`input`), an operation runs (`ops`), and its result becomes an
//! object (`output`). Imports go one way: `ops`, `output`, `input`, `memory`, `support`.

mod input;
mod memory;
mod ops;
mod output;
mod support;

use pyo3::prelude::*;

// Capsules and the thread pool rely on the GIL.
#[pymodule(gil_used = true)]
mod _restride {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::ops::{
        chunked::{_copy_boxes, _default_budget},
        command::_run_command,
        contiguous::_contiguous,
        copying::copyto,
        exchange::from_dlpack,
        extending::{_repeat, pad, roll, tile},
        joining::_join,
        making::{asarray, ascontiguousarray, empty, full, release_memory, zeros},
        pickle::_unpickle,
        quantizing::{dequantize, quantize},
        rearranging::_rearrange,
        recipes::{
            _check_jax_keeps, _check_rounding, _factors, _is_memory, _read_pattern, _result_type,
        },
        safetensors::{_open_file, _read_tensors, _save_file, OpenFiles},
        selecting::{put_along_axis, take, take_along_axis},
        views::{broadcast_to, expand_dims, flip, moveaxis, sliding_window_view},
    };
    #[pymodule_export]
    use crate::{
        memory::tensor::Tensor,
        support::devices::devices,
        support::threads::{get_num_threads, set_num_threads},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(feature = "cuda")]
        crate::support::devices::find_nvrtc(module.py())?;
        module.add("MoreThanMemoryError", crate::input::kind::refusal_class(module.py())?)
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
