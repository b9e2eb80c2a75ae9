//! An extension whose functions take and return the tensors of any framework.

// Consuming a DLPack capsule relies on the GIL.
#[pyo3::pymodule(gil_used = true)]
mod example_extension {
    use pyo3::prelude::*;
    use restride::Result;
    use restride::prelude::*;

    /// A `DynTensor` is the caller's own memory, and so is a view of it.
    #[pyfunction]
    fn channels_first(image: DynTensor) -> Result<DynTensor> {
        Ok(image.move_axis(-1, 0)?)
    }

    /// A `Tensor<T>` is a private copy, so Rust can borrow it even when `a` is `b`.
    #[pyfunction]
    fn add(mut a: Tensor<f32>, b: Tensor<f32>) -> Result<Tensor<f32>> {
        let b = b.view().broadcast_to(a.shape())?;
        a.view_mut()?.into_iter().zip(b).for_each(|(a, b)| *a += b);
        Ok(a)
    }
}
