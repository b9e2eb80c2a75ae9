//! Seeded chains of view operations.

use fastrand::Rng;
use restride_copy::layout::{Layout, LayoutOps, RepeatOps, SliceRange};

/// A shape of at most `most` elements: long axes, channel-like ones, or many tiny ones.
pub fn shape(rng: &mut Rng, most: usize) -> Vec<usize> {
    let (rank, tiny) =
        if rng.u8(..8) == 0 { (rng.usize(5..13), true) } else { (rng.usize(..6), false) };
    let mut left = most;
    let mut shape: Vec<_> = (0..rank)
        .map(|_| {
            let len = match rng.u8(..if tiny { 1 } else { 6 }) {
                0 => rng.usize(1..5),
                1 => rng.usize(2..10),
                2 => 1 << rng.usize(..11),
                3 => rng.usize(1..70),
                _ => rng.usize(1..=left.min(3000)),
            };
            let len = len.min(left);
            left /= len;
            len
        })
        .collect();
    rng.shuffle(&mut shape);
    shape
}

/// A layout of this shape: a larger parent in any order of axes, cropped, stepped and flipped.
pub fn arranged(rng: &mut Rng, shape: &[usize], disorder: f32) -> Layout {
    let mut order: Vec<_> = (0..shape.len()).collect();
    if rng.f32() < 2.0 * disorder {
        rng.shuffle(&mut order);
    }
    let mut steps_left = 2;
    let mut cut = |&axis: &usize| {
        let stepped = steps_left > 0 && rng.f32() < disorder / 2.0;
        steps_left -= i32::from(stepped);
        let step = if stepped { rng.usize(2..4) } else { 1 };
        let margin = usize::from(rng.f32() < disorder / 2.0);
        (shape[axis] * step + margin, margin, step, rng.f32() < disorder / 2.0)
    };
    let cuts: Vec<_> = order.iter().map(&mut cut).collect();
    let mut layout = Layout::row_major(cuts.iter().map(|cut| cut.0).collect::<Vec<_>>()).unwrap();
    for (axis, (_, margin, step, flip)) in cuts.into_iter().enumerate() {
        layout = layout.slice_axis(axis, SliceRange::from(margin..).with_step(step)).unwrap();
        layout = if flip { layout.flip(axis).unwrap() } else { layout };
    }
    let back: Vec<_> =
        (0..shape.len()).map(|axis| order.iter().position(|&a| a == axis).unwrap()).collect();
    layout.permute(back).unwrap().rebased()
}

/// A source and a destination that it broadcasts to, of about `most` elements or fewer.
pub fn pair(rng: &mut Rng, most: usize) -> (Layout, Layout) {
    let shape = shape(rng, if cfg!(miri) { 300 } else { most });
    let mut src = arranged(rng, &shape, 0.45);
    let mut shape = shape;
    if let Some(axis) = rng.choice(0..shape.len()) {
        let len = shape[axis];
        src = match rng.u8(..20) {
            0 | 1 => src.slice_axis(axis, ..1),
            2 => src.windows(axis, len.min(3), rng.usize(1..3)),
            3 if axis > 0 => src.diagonal(rng.i32(-1..2), 0, axis),
            4 => src.slice_axis(axis, ..rng.usize(..len)),
            _ => Ok(src),
        }
        .unwrap();
        if src.rank() != shape.len() || src.shape()[axis] != 1 {
            shape = src.shape().to_vec();
        }
    }
    let disorder = if rng.u8(..3) == 0 { 0.4 } else { 0.0 };
    (src.rebased(), arranged(rng, &shape, disorder))
}
