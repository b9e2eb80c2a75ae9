//! What the fuzz targets share: numbers that favour the extremes, and chains of view operations.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use restride::prelude::*;
use restride::{SliceItem, SliceRange};

pub fn integer(input: &mut Unstructured<'_>) -> Result<isize> {
    Ok(match input.int_in_range(0..=7)? {
        0 => input.arbitrary()?,
        1 => (1isize << input.int_in_range(0..=63)?).wrapping_add(input.int_in_range(-1..=1)?),
        2 => input.int_in_range(-300..=300)?,
        _ => input.int_in_range(-3..=8)?,
    })
}

pub fn integers(input: &mut Unstructured<'_>, count: usize) -> Result<Vec<isize>> {
    (0..count).map(|_| integer(input)).collect()
}

pub fn extents(input: &mut Unstructured<'_>) -> Result<Vec<usize>> {
    let rank = input.int_in_range(0..=7)?;
    Ok(integers(input, rank)?.into_iter().map(isize::unsigned_abs).collect())
}

/// The layout after one operation, or as it was if the operation is refused.
pub fn operate(input: &mut Unstructured<'_>, layout: &Layout, may_repeat: bool) -> Result<Layout> {
    let [a, b, c] = [integer(input)?, integer(input)?, integer(input)?];
    let axis = input.int_in_range(-4..=7)?;
    let range = SliceRange::new(
        input.arbitrary::<bool>()?.then_some(a),
        input.arbitrary::<bool>()?.then_some(b),
        c,
    );
    let next = layout.clone();
    let next = match input.int_in_range(0..=if may_repeat { 10 } else { 8 })? {
        0 => next.slice_axis(axis, range),
        1 => next.slice([range.into(), SliceItem::Index(a), SliceRange::from(b..=c).into()]),
        2 => {
            next.slice([SliceItem::NewAxis, SliceItem::Index(a), SliceItem::Ellipsis, range.into()])
        }
        3 => next.permute(integers(input, layout.rank())?),
        4 => next.move_axis(axis, a),
        5 => next.diagonal(a, axis, b),
        6 => next.tiles(extents(input)?),
        7 => next.reshape([a, b, c, -1]),
        8 => next.flip(axis).map(LayoutOps::squeeze_all),
        9 => next.broadcast_to([&extents(input)?, layout.shape()].concat()),
        _ => next.windows(axis, a as usize, b as usize),
    };
    Ok(next.unwrap_or_else(|_| layout.clone()))
}
