//! The extension module `restride._restride`: NumPy's arguments in, restride's calls out.

mod buffer;
mod casting;
mod copying;
mod devices;
mod exchange;
mod indexing;
mod moving;
mod ndarray;
mod operand;
mod pickle;
mod tensor;
mod threads;
mod values;
mod views;

use pyo3::prelude::*;

/// The result of any restride call, as Python's.
trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<restride::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.into() {
            error @ restride::Error::Layout(restride::layout::LayoutError::AxisOutOfRange {
                ..
            }) => Python::attach(|py| {
                let class = py.import("restride")?.getattr("AxisError")?;
                Ok(PyErr::from_value(class.call1((error.to_string(),))?))
            })
            .unwrap_or_else(|failure: PyErr| failure),
            error => error.into(),
        })
    }
}

// Capsules and the thread pool rely on the GIL.
#[pymodule(gil_used = true)]
mod _restride {
    #[pymodule_export]
    use crate::{
        copying::{asarray, ascontiguousarray, copyto, empty, full, zeros},
        devices::devices,
        exchange::from_dlpack,
        moving::{concatenate, pad, put_along_axis, stack, take, take_along_axis},
        pickle::_unpickle,
        tensor::Tensor,
        threads::{get_num_threads, set_num_threads},
        views::{broadcast_to, expand_dims, flip, moveaxis, sliding_window_view},
    };

    #[cfg(feature = "cuda")]
    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::devices::find_nvrtc(module.py())
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
