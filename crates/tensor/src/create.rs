//! Constructors. Typed ones take `bool` wherever they take a [`Bool`](restride_dtype::Bool).

use std::sync::Arc;

use restride_dtype::{DType, Element, Kind, Nested, Scalar, Value, cast};
use restride_layout::{Integer, Layout, RepeatOps};
use restride_storage::{Allocator, Buffer};
use restride_view::View;

use crate::memory::{Home, Storage, byte_len};
use crate::{Device, DynTensor, Error, Result, Tensor, TensorOps};

/// The row-major layout of the scalars of `len` items that have this shape.
fn layout_of<S: Nested>(shape: &[impl Integer], len: usize) -> Result<Layout> {
    let items = Layout::row_major(shape)?;
    items.check_len(len)?;
    let each = S::lengths();
    Ok(if each.is_empty() { items } else { Layout::row_major([items.shape(), &each].concat())? })
}

impl DynTensor {
    fn zeroed(layout: Layout, dtype: DType, home: Home) -> Result<Self> {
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
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::zeros([2], DType::Bf16)?.to_vec_as::<f32>()?, [0.0, 0.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros<I: Integer>(shape: impl AsRef<[I]>, dtype: DType) -> Result<Self> {
        Self::zeroed(Layout::row_major(shape)?, dtype, Home::Host(None))
    }

    /// A tensor of zero bytes from `allocator`, which copies of the tensor use too.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::storage::Pool;
    /// use restride_tensor::DynTensor;
    ///
    /// let pool = std::sync::Arc::new(Pool::new(1 << 20));
    /// drop(DynTensor::zeros_in([1024], DType::F32, pool.clone())?);
    /// assert_eq!(pool.idle_bytes(), 4096);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros_in<I: Integer>(
        shape: impl AsRef<[I]>,
        dtype: DType,
        allocator: Arc<dyn Allocator>,
    ) -> Result<Self> {
        Self::zeroed(Layout::row_major(shape)?, dtype, Home::Host(Some(allocator)))
    }

    /// A tensor of zero bytes on `device`.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Device, DynTensor};
    ///
    /// let device: Device = "cpu".parse()?; // or "cuda", or "opencl"
    /// assert_eq!(DynTensor::zeros_on([2], DType::F32, &device)?.device(), device);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or the device has no room.
    pub fn zeros_on<I: Integer>(
        shape: impl AsRef<[I]>,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        Self::zeroed(Layout::row_major(shape)?, dtype, device.into())
    }

    /// A tensor of ones.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::ones([2], DType::F16)?.to_vec_as::<u8>()?, [1, 1]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`full`](Self::full).
    pub fn ones<I: Integer>(shape: impl AsRef<[I]>, dtype: DType) -> Result<Self> {
        Self::full(shape, 1u8, dtype)
    }

    /// A tensor in which every element is `value`, converted by the plain rules.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::full([2], 2.5, DType::I32)?.to_vec_as::<i32>()?, [2, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, there is not enough memory, or the rules forbid the conversion.
    pub fn full<I: Integer>(
        shape: impl AsRef<[I]>,
        value: impl Scalar,
        dtype: DType,
    ) -> Result<Self> {
        View::scalar(&value).cast_to(dtype)?.broadcast_to(shape)?.to_tensor()
    }

    /// Adopts a `Vec` in row-major order, without copying. Items that are arrays add their axes.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::from_vec(vec![1u16, 2], [2])?.dtype(), DType::U16);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the `Vec`.
    pub fn from_vec<S: Nested, I: Integer>(vec: Vec<S>, shape: impl AsRef<[I]>) -> Result<Self> {
        Tensor::from_vec(vec, shape).map(Self::from)
    }
}

impl<T: Element> Tensor<T> {
    /// Adopts a `Vec` in row-major order, without copying.
    ///
    /// Items that are arrays add their axes: `[u8; 3]`s in the shape `[h, w]` make `[h, w, 3]`.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_vec(vec![[0u8; 3]; 6], [2, 3])?.shape(), [2, 3, 3]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the `Vec`.
    pub fn from_vec<S: Nested<Leaf: Scalar<Element = T>>, I: Integer>(
        vec: Vec<S>,
        shape: impl AsRef<[I]>,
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
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_slice(&[1, 2, 3, 4], [2, 2])?[[1, 0]], 3);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `shape` has exactly as many items as the slice, and there is memory for them.
    pub fn from_slice<S: Nested<Leaf: Scalar<Element = T>>, I: Integer>(
        slice: &[S],
        shape: impl AsRef<[I]>,
    ) -> Result<Self> {
        View::with_layout(S::leaves(slice), layout_of::<S>(shape.as_ref(), slice.len())?)?
            .to_tensor()
    }

    /// Copies nested arrays, such as `[[1, 2], [3, 4]]`.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([[1, 2, 3], [4, 5, 6]])?.shape(), [2, 3]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn from_nested<N: Nested<Leaf: Scalar<Element = T>>>(nested: N) -> Result<Self> {
        Self::from_slice(&[nested], [0; 0])
    }

    /// Calls `f` with each index, in row-major order.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// let identity = Tensor::from_fn([2, 2], |index| index[0] == index[1])?;
    /// assert_eq!(identity.to_vec()?, [true, false, false, true]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn from_fn<S: Scalar<Element = T>, I: Integer>(
        shape: impl AsRef<[I]>,
        mut f: impl FnMut(&[usize]) -> S,
    ) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        let indices = layout.indices();
        Self::collect(layout, indices.map(|index| f(&index)))
    }

    /// A tensor of rank 0.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::scalar(7u8).item()?, 7);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn scalar<S: Scalar<Element = T>>(value: S) -> Self {
        Self::from_vec(vec![value], [0; 0]).expect("rank 0 holds one element")
    }

    /// A tensor of zeros. Large ones cost nothing until they are touched.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::<f32>::zeros([2])?.to_vec()?, [0.0, 0.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn zeros<I: Integer>(shape: impl AsRef<[I]>) -> Result<Self> {
        DynTensor::zeros(shape, T::DTYPE).map(Self::wrap_new)
    }

    /// A tensor of ones.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::<u8>::ones([2])?.to_vec()?, [1, 1]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, there is not enough memory, or `T` is a float4 pair.
    pub fn ones<I: Integer>(shape: impl AsRef<[I]>) -> Result<Self> {
        DynTensor::ones(shape, T::DTYPE).map(Self::wrap_new)
    }

    /// A tensor in which every element is `value`.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::full([2], 7u8)?.to_vec()?, [7, 7]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or there is not enough memory.
    pub fn full<S: Scalar<Element = T>, I: Integer>(
        shape: impl AsRef<[I]>,
        value: S,
    ) -> Result<Self> {
        DynTensor::full(shape, value, T::DTYPE).map(Self::wrap_new)
    }

    /// `start`, `start + step`, and so on, up to but not including `stop`.
    ///
    /// Integers are exact. Floats are computed in `f64`, and rounded once.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::arange(5, 0, -2)?.to_vec()?, [5, 3, 1]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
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
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::linspace(0.0, 1.0, 3)?.to_vec()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not a real type, or there is not enough memory.
    pub fn linspace(start: T, stop: T, len: usize) -> Result<Self> {
        let start = cast::<T, f64>(start)?;
        let stop = cast::<T, f64>(stop)?;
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
