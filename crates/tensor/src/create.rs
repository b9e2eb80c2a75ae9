//! Constructors. Typed ones take `bool` wherever they take a [`Bool`](restride_dtype::Bool).

use std::sync::Arc;

use restride_dtype::{DType, Element, Kind, Nested, Scalar, Value, cast};
use restride_layout::{Layout, RepeatOps};
use restride_storage::{Allocator, Buffer};
use restride_view::View;

use crate::memory::{Home, Storage, byte_len};
use crate::{Device, DynTensor, Error, Result, Tensor, TensorOps};

/// The row-major layout of the scalars of `len` items that have this shape.
fn layout_of<S: Nested>(shape: &[usize], len: usize) -> Result<Layout> {
    let items = Layout::row_major(shape)?;
    items.check_len(len)?;
    let each = S::lengths();
    Ok(if each.is_empty() { items } else { Layout::row_major([shape, &each].concat())? })
}

impl DynTensor {
    fn zeroed(shape: &[usize], dtype: DType, home: Home) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        let len = byte_len(&layout, dtype)?;
        let storage = match home {
            Home::Host(allocator) => Storage::Host(Buffer::zeroed(len, allocator)?),
            // SAFETY: the bytes are zeroed.
            Home::Device(device) => Storage::Device(unsafe { device.allocate(len, true) }?),
        };
        Ok(Self::new(storage, layout, dtype))
    }

    /// A tensor of zero bytes on the host. Large ones cost nothing until they are touched.
    ///
    /// The other constructors of [`Tensor`] give a `DynTensor` through `into()`.
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Self> {
        Self::zeroed(shape.as_ref(), dtype, Home::Host(None))
    }

    /// As [`zeros`](Self::zeros), from `allocator`. Copies of the tensor use it too.
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros_in(
        shape: impl AsRef<[usize]>,
        dtype: DType,
        allocator: Arc<dyn Allocator>,
    ) -> Result<Self> {
        Self::zeroed(shape.as_ref(), dtype, Home::Host(Some(allocator)))
    }

    /// As [`zeros`](Self::zeros), on `device`.
    ///
    /// # Errors
    /// If the shape is too large, or the device has no room.
    pub fn zeros_on(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        Self::zeroed(shape.as_ref(), dtype, device.into())
    }

    /// A tensor of ones.
    ///
    /// # Errors
    /// As for [`full`](Self::full).
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Self> {
        Self::full(shape, 1u8, dtype)
    }

    /// A tensor in which every element is `value`, converted by the plain rules.
    ///
    /// # Errors
    /// If the shape is too large, there is not enough memory, or the rules forbid the conversion.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Scalar, dtype: DType) -> Result<Self> {
        View::scalar(&value).cast_to(dtype)?.broadcast_to(shape)?.to_tensor()
    }

    /// As [`Tensor::from_vec`].
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the `Vec`.
    pub fn from_vec<S: Nested>(vec: Vec<S>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Tensor::from_vec(vec, shape).map(Self::from)
    }
}

impl<T: Element> Tensor<T> {
    /// Adopts a `Vec` in row-major order, without copying.
    ///
    /// Items that are arrays add their axes: `[u8; 3]`s in the shape `[h, w]` make `[h, w, 3]`.
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the `Vec`.
    pub fn from_vec<S: Nested<Leaf: Scalar<Element = T>>>(
        vec: Vec<S>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let layout = layout_of::<S>(shape.as_ref(), vec.len())?;
        if size_of::<S>() == 0 {
            return Self::zeros(layout.shape());
        }
        let mut vec = std::mem::ManuallyDrop::new(vec);
        let capacity = vec.capacity() * (size_of::<S>() / size_of::<T>());
        // SAFETY: an item is scalars with nothing between. A scalar has the size and alignment of
        // its element, and its bytes are a valid one.
        let vec =
            unsafe { Vec::<T>::from_raw_parts(vec.as_mut_ptr().cast(), layout.len(), capacity) };
        DynTensor::from_buffer(Buffer::from_vec(vec), layout, T::DTYPE).map(Self::wrap_new)
    }

    /// Copies a slice in row-major order. Items that are arrays add their axes.
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the slice, and there is memory for them.
    pub fn from_slice<S: Nested<Leaf: Scalar<Element = T>>>(
        slice: &[S],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        View::with_layout(S::leaves(slice), layout_of::<S>(shape.as_ref(), slice.len())?)?
            .to_tensor()
    }

    /// Copies nested arrays, such as `[[1, 2], [3, 4]]`.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn from_nested<N: Nested<Leaf: Scalar<Element = T>>>(nested: N) -> Result<Self> {
        Self::from_slice(&[nested], [])
    }

    /// Calls `f` with each index, in row-major order.
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn from_fn<S: Scalar<Element = T>>(
        shape: impl AsRef<[usize]>,
        mut f: impl FnMut(&[usize]) -> S,
    ) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        let indices = layout.indices();
        Self::collect(layout, indices.map(|index| f(&index)))
    }

    /// A tensor of rank 0.
    pub fn scalar<S: Scalar<Element = T>>(value: S) -> Self {
        Self::from_vec(vec![value], []).expect("rank 0 holds one element")
    }

    /// A tensor of zeros. Large ones cost nothing until they are touched.
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        DynTensor::zeros(shape, T::DTYPE).map(Self::wrap_new)
    }

    /// A tensor of ones.
    ///
    /// # Errors
    /// If the shape is too large, there is not enough memory, or `T` is a float4 pair.
    pub fn ones(shape: impl AsRef<[usize]>) -> Result<Self> {
        DynTensor::ones(shape, T::DTYPE).map(Self::wrap_new)
    }

    /// A tensor in which every element is `value`.
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn full<S: Scalar<Element = T>>(shape: impl AsRef<[usize]>, value: S) -> Result<Self> {
        DynTensor::full(shape, value, T::DTYPE).map(Self::wrap_new)
    }

    /// `start`, `start + step`, and so on, up to but not including `stop`.
    ///
    /// Integers are exact. Floats are computed in `f64`, and rounded once.
    ///
    /// # Errors
    /// If `step` is 0, an argument is not a finite real number, or there is not enough memory.
    pub fn arange(start: T, stop: T, step: T) -> Result<Self> {
        let bad = || Error::BadRange {
            start: start.to_string(),
            stop: stop.to_string(),
            step: step.to_string(),
        };
        let integer = |x: T| match x.to_value() {
            Some(Value::Unsigned(x)) => Some(i128::from(x)),
            Some(Value::Signed(x)) => Some(i128::from(x)),
            _ => None,
        };
        if let [Some(start), Some(stop), Some(step)] = [start, stop, step].map(integer) {
            let len = (stop - start + step - step.signum()).checked_div(step).ok_or_else(bad)?;
            let len = usize::try_from(len.max(0)).map_err(|_| bad())?;
            return Self::count(len, |i| (start + i as i128 * step) as i64);
        }
        let [start, stop, step] = [cast::<T, f64>(start)?, cast(stop)?, cast(step)?];
        let len =
            Some(((stop - start) / step).ceil()).filter(|len| len.is_finite() && step.is_finite());
        Self::count(len.ok_or_else(bad)? as usize, |i| start + i as f64 * step)
    }

    /// `len` evenly spaced values from `start` to `stop`, both included.
    ///
    /// They are computed in `f64`. As in NumPy, integers round down.
    ///
    /// # Errors
    /// If `T` is not a real type, or there is not enough memory.
    pub fn linspace(start: T, stop: T, len: usize) -> Result<Self> {
        let (start, stop) = (cast::<T, f64>(start)?, cast::<T, f64>(stop)?);
        let step = (stop - start) / len.saturating_sub(1).max(1) as f64;
        let whole = !matches!(T::DTYPE.kind(), Kind::Float | Kind::Float8);
        Self::count(len, |i| {
            let value = if i > 0 && i + 1 == len { stop } else { start + i as f64 * step };
            if whole { value.floor() } else { value }
        })
    }

    /// A vector of real values, converted to `T`, which is real too.
    fn count<S: Element>(len: usize, value: impl Fn(usize) -> S) -> Result<Self> {
        Self::collect(
            Layout::row_major([len])?,
            (0..len).map(|i| cast::<S, T>(value(i)).unwrap_or_default()),
        )
    }

    /// Fills a packed layout with `values`, of which there are as many as it has elements.
    pub(crate) fn collect<S: Scalar<Element = T>>(
        layout: Layout,
        values: impl Iterator<Item = S>,
    ) -> Result<Self> {
        let mut buffer = Buffer::zeroed(byte_len(&layout, T::DTYPE)?, None)?;
        let elements: &mut [T] =
            bytemuck::cast_slice_mut(buffer.as_bytes_mut().expect("the buffer is new"));
        values.enumerate().for_each(|(i, value)| elements[i] = value.into_element());
        DynTensor::from_buffer(buffer, layout, T::DTYPE).map(Self::wrap_new)
    }
}
