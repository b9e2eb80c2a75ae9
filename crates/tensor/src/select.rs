//! Selecting by index. Indices are integers of any type, on any device, and count from the end if
//! they are negative. All are checked before anything is written.

use restride_copy::{
    Conversion, Direction, Encoding, IndexMode, check_indices, gather_raw, move_indexed_raw,
};
use restride_dtype::{DType, Kind};
use restride_layout::{Integer, Layout, LayoutError, LayoutOps, RepeatOps, broadcast_shapes};

use crate::dyn_view::Side;
use crate::error::check_shape;
use crate::ops::build_like;
use crate::placement::on_device_of;
use crate::{
    AsIndices, Destination, Device, DynTensor, DynView, DynViewMut, Error, Result, Target,
    TensorOps,
};

pub fn check_integers(indices: &DynView<'_>) -> Result<()> {
    match indices.dtype.kind() {
        Kind::Signed | Kind::Unsigned => Ok(()),
        _ => Err(Error::NotIndices { dtype: indices.dtype }),
    }
}

/// Checks the indices on the host, where an error can be raised before any work is queued.
pub fn check(indices: &DynView<'_>, axis: usize, len: usize) -> Result<()> {
    check_integers(indices)?;
    match indices.on_host() {
        // SAFETY: the invariant of `DynView`.
        Some(indices) => Ok(unsafe { check_indices(indices, axis, len) }?),
        None => check(
            &indices
                .without_repeats()?
                .convert_on(&Device::Cpu, indices.dtype, &Conversion::plain())?
                .view(),
            axis,
            len,
        ),
    }
}

/// `src` is broadcast to `shape` if that is given.
pub fn run(
    direction: Direction,
    src: &DynView<'_>,
    shape: Option<&[usize]>,
    indices: &DynView<'_>,
    axis: usize,
    dst: &DynViewMut<'_>,
) -> Result<()> {
    if dst.is_empty() && direction == Direction::Gather {
        return Ok(());
    }
    // A gather changes the byte order as it goes, and a scatter cannot.
    let scattered = Encoding::NATIVE.with_byte_order(dst.0.encoding.byte_order());
    on_device_of(
        dst,
        src,
        dst.dtype(),
        (direction == Direction::Scatter).then_some(scattered),
        |src| {
            let src = shape.map_or(Ok(src.clone()), |shape| src.clone().broadcast_to(shape))?;
            // The host takes indices of any type, and a device only native `int64`.
            let is_on_host = dst.on_host().is_some();
            let index_type = if is_on_host { indices.dtype } else { DType::I64 };
            on_device_of(
                dst,
                indices,
                index_type,
                (!is_on_host).then_some(Encoding::NATIVE),
                |indices| {
                    match (src.side(), indices.side(), dst.side()) {
                        (Side::Host(src), Side::Host(indices), Side::Host(dst)) => {
                            // SAFETY: the invariants of the views, and the operands are clear of `dst`.
                            Ok(unsafe { move_indexed_raw(direction, src, indices, axis, dst) }?)
                        }
                        (Side::Device(src), Side::Device(indices), Side::Device(dst)) => {
                            dst.buffer.move_indexed(direction, [src, indices, dst], axis)
                        }
                        _ => unreachable!("the operands were brought to the destination"),
                    }
                },
            )
        },
    )
}

/// Whether the host can gather from a source by these indices, and convert as it does.
pub fn gathers_in_one_pass(
    operands: [&DynView<'_>; 2],
    dst: &DynViewMut<'_>,
    conversion: &Conversion,
) -> bool {
    operands.iter().all(|view| view.on_host().is_some() && !view.meets(&dst.0))
        && dst.on_host().is_some()
        && !dst.is_empty()
        && !conversion.checks_values(operands[0].dtype, dst.dtype())
}

/// Gathers along an axis and converts. On a device, the indices have been checked.
fn gather(
    src: &DynView<'_>,
    indices: &DynView<'_>,
    axis: usize,
    mut dst: DynViewMut<'_>,
    conversion: &Conversion,
) -> Result<()> {
    if src.dtype == dst.dtype() && *conversion == Conversion::plain() {
        return run(Direction::Gather, src, None, indices, axis, &dst);
    }
    if !gathers_in_one_pass([src, indices], &dst, conversion) {
        return dst.convert_from(&take_along_axis(src, indices, axis)?, conversion);
    }
    let [src, indices] = [src, indices].map(|view| view.on_host().expect("it is there"));
    let dst = dst.on_host().expect("it is there");
    // SAFETY: the invariants of the views, and the operands are clear of `dst`.
    Ok(unsafe { gather_raw(src, indices, IndexMode::Raise, Some(axis), dst, conversion) }?)
}

/// The host's gather checks as it goes. Nobody sees a new tensor that fails, so one pass will do.
fn check_for_new(
    src: &DynView<'_>,
    indices: &DynView<'_>,
    axis: usize,
    shape: &[usize],
) -> Result<()> {
    let len = src.shape()[axis];
    if src.on_host().is_none() || shape.contains(&0) || len == 0 {
        check(indices, axis, len)?;
    }
    Ok(())
}

/// The axis, and the shape of `indices` once their other axes are broadcast against `data`.
///
/// # Errors
/// If the shapes do not fit, or there is no such axis.
pub fn walked_shape(
    data: &DynView<'_>,
    indices: &DynView<'_>,
    axis: impl Integer,
) -> Result<(usize, Vec<usize>)> {
    if data.rank() != indices.rank() {
        return Err(
            LayoutError::RankMismatch { expected: data.rank(), actual: indices.rank() }.into()
        );
    }
    let axis = data.layout.resolve_axis(axis)?;
    let mut shape = data.shape().to_vec();
    shape[axis] = 1;
    Ok((axis, broadcast_shapes(shape, indices.shape())?.to_vec()))
}

/// For each position of `indices`, the element of `src` that it names along `axis`.
///
/// The two have one rank, and their other axes broadcast together.
///
/// ```
/// use restride_tensor::{Tensor, take_along_axis};
///
/// let scores = Tensor::from_nested([[10, 30, 20], [60, 40, 50]])?;
/// let best = Tensor::from_nested([[1], [0]])?;
/// assert_eq!(take_along_axis(&scores, &best, 1)?.to_vec()?, [30, 60]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, the axis or an index is out of range, or there is not enough memory.
pub fn take_along_axis<S: TensorOps>(
    src: &S,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
) -> Result<S::Owned> {
    let data = src.as_dyn();
    let indices = indices.as_indices();
    let (axis, shape) = walked_shape(&data, &indices, axis)?;
    check_for_new(&data, &indices, axis, &shape)?;
    // SAFETY: a gather that succeeds writes every element.
    unsafe {
        build_like(src, &shape, |dst| run(Direction::Gather, &data, None, &indices, axis, &dst))
    }
}

/// Takes the element of `src` that each of `indices` names along `axis`, converting it to a [`Target`].
///
/// ```
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, take_along_axis_to};
///
/// let scores = Tensor::from_nested([[10u8, 30], [60, 40]])?;
/// let best = take_along_axis_to(&scores, &Tensor::from_nested([[1], [0]])?, 1, DType::F32)?;
/// assert_eq!(best.to_vec_as::<f32>()?, [30.0, 60.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, the axis or an index is out of range, the conversion is refused, or there
/// is not enough memory.
pub fn take_along_axis_to<'a>(
    src: &impl TensorOps,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
    target: impl Into<Target<'a>>,
) -> Result<DynTensor> {
    let Target { dtype, conversion } = target.into();
    let src = src.as_dyn();
    let indices = indices.as_indices();
    let (axis, shape) = walked_shape(&src, &indices, axis)?;
    check_for_new(&src, &indices, axis, &shape)?;
    let fill = |dst: DynViewMut<'_>| gather(&src, &indices, axis, dst, conversion);
    // SAFETY: a gather that succeeds writes every element.
    unsafe { DynTensor::build(src.memory.home(), Layout::row_major(shape)?, dtype, fill) }
}

/// Takes the element of `src` that each of `indices` names along `axis`, into a [`Destination`].
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::take_along_axis_into;
///
/// let mut sorted = [0; 3];
/// take_along_axis_into(ViewMut::new(&mut sorted, [3])?, &View::new(&[30, 10, 20], [3])?, &[1, 2, 0], 0)?;
/// assert_eq!(sorted, [10, 20, 30]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, the axis or an index is out of range, or the conversion is refused.
pub fn take_along_axis_into<'a>(
    dst: impl Into<Destination<'a>>,
    src: &impl TensorOps,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
) -> Result<()> {
    let Destination { view: dst, conversion } = dst.into();
    let src = src.as_dyn();
    let indices = indices.as_indices();
    let (axis, shape) = walked_shape(&src, &indices, axis)?;
    check_shape(&shape, dst.shape())?;
    check(&indices, axis, src.shape()[axis])?;
    gather(&src, &indices, axis, dst, conversion)
}

/// Writes `values` into `dst`, each at the position that `indices` names along `axis`.
///
/// `values` is broadcast, and converted by the plain rules. Where an index repeats along the axis,
/// the last value stays.
///
/// ```
/// use restride_tensor::view::View;
/// use restride_tensor::{Tensor, put_along_axis};
///
/// let mut one_hot = Tensor::<u8>::zeros([2, 3])?;
/// put_along_axis(one_hot.view_mut()?, &Tensor::from_nested([[2], [0]])?, &View::scalar(&1), 1)?;
/// assert_eq!(one_hot.to_vec()?, [0, 0, 1, 1, 0, 0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, the axis or an index is out of range, or the rules forbid the types.
pub fn put_along_axis<'a>(
    dst: impl Into<DynViewMut<'a>>,
    indices: &(impl AsIndices + ?Sized),
    values: &impl TensorOps,
    axis: impl Integer,
) -> Result<()> {
    let dst = dst.into();
    let indices = indices.as_indices();
    let (axis, shape) = walked_shape(&dst.0, &indices, axis)?;
    check(&indices, axis, dst.shape()[axis])?;
    run(Direction::Scatter, &values.as_dyn(), Some(&shape), &indices, axis, &dst)
}
