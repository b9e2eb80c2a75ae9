//! An extension whose functions take the arrays of any framework, and give back the same kind.

// Consuming a DLPack capsule relies on the GIL.
#[pyo3::pymodule(gil_used = true)]
mod example_extension {
    use pyo3::prelude::*;
    use restride::Result;
    use restride::prelude::*;
    use restride::python::Array;

    /// Turns an image of bytes into planes of floats from 0 to 1.
    ///
    /// It reads the caller's memory where that lies, and lets other threads run meanwhile.
    #[pyfunction]
    #[pyo3(signature = (image, *, out=None))]
    fn to_planes<'py>(
        py: Python<'py>,
        image: Array<'py>,
        out: Option<Array<'py>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let planes = image.view().move_axis(-1, 0).map_err(restride::Error::from)?;
        let normalise = Conversion::affine(1.0 / 255.0, 0.0);
        match out {
            Some(out) => out.write(|mut dst| dst.convert_from(&planes, &normalise)),
            None => image.like(py.detach(|| planes.convert::<f32>(&normalise))?),
        }
    }

    /// Adds up an array of `float32` with a loop of its own, and no copy.
    #[pyfunction]
    fn total(x: Array<'_>) -> Result<f32> {
        // SAFETY: this holds the GIL and runs no Python code. Callers must not be writing `x` from a
        // thread that has released the GIL.
        Ok(unsafe { x.elements::<f32>() }?.iter().sum())
    }

    /// A `Tensor<T>` is a private copy, so Rust can borrow it even when `a` is `b`. Returned as it
    /// is, it becomes an object for any framework's `from_dlpack`.
    #[pyfunction]
    fn add(mut a: Tensor<f32>, b: Tensor<f32>) -> Result<Tensor<f32>> {
        let b = b.view().broadcast_to(a.shape())?;
        a.view_mut()?.into_iter().zip(b).for_each(|(a, b)| *a += b);
        Ok(a)
    }

    /// A `DynTensor` shares the caller's memory too, and may outlive the call.
    #[pyfunction]
    fn channels_first(image: DynTensor) -> Result<DynTensor> {
        Ok(image.move_axis(-1, 0)?)
    }
}
