//! The extension module `restride._restride`: NumPy's arguments in, restride's calls out.
//!
//! An object becomes an operand, an operation runs, and its result becomes an object. A module
//! imports only from its own group below, and from those above it.

// Python's own ways.
mod arguments;
mod error;
mod memo;
mod threads;

// Types, devices and memory.
mod casting;
mod devices;
mod foreign;
mod tensor;

// From objects to operands.
mod buffer;
mod conversion;
mod dtypes;
mod indexing;
mod lists;
mod numpy;
mod opaque;
mod operand;
mod runs;
mod sharing;

// From results to objects.
mod frameworks;
mod numbers;

// Operations.
mod copying;
mod exchange;
mod joining;
mod making;
mod moving;
mod pickle;
mod quantizing;
mod rearranging;
mod safetensors;
mod views;

// The members of `Tensor`.
mod methods;

use pyo3::prelude::*;

// Capsules and the thread pool rely on the GIL.
#[pymodule(gil_used = true)]
mod _restride {
    #[pymodule_export]
    use crate::{
        copying::copyto,
        devices::devices,
        exchange::from_dlpack,
        joining::{concatenate, stack},
        making::{asarray, ascontiguousarray, empty, full, zeros},
        moving::{pad, put_along_axis, repeat, roll, take, take_along_axis, tile},
        pickle::_unpickle,
        quantizing::{dequantize, quantize},
        rearranging::{contiguous, rearrange},
        safetensors::{_load_file, _save_file},
        tensor::Tensor,
        threads::{get_num_threads, set_num_threads},
        views::{broadcast_to, expand_dims, flip, moveaxis, sliding_window_view},
    };

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        #[cfg(feature = "cuda")]
        crate::devices::find_nvrtc(_module.py())?;
        Ok(())
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
