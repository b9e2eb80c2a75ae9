//! Scales and biases in the order of the destination's addresses, so that kernels track no index.

use restride_layout::Layout;

use crate::boxes::{PerAxis, memory_order};
use crate::scaling::Scaling;

/// Stretches of one scale that are shorter than this are spelled out, and applied as a vector.
const SHORT_STRETCH: usize = 32;
/// Shorter rows of scales are repeated up to this length.
const LONG_ROW: usize = 256;
/// Neither makes a table longer than this.
const MOST_SPELLED: usize = 16 << 10;

/// From the finest axes outwards, the destination is made of *stretches* that have one scale, of
/// *rows* of stretches, and of *spans* in which one row repeats.
#[derive(Clone, Debug)]
pub struct Table<F> {
    pub scales: Vec<F>,
    pub biases: Vec<F>,
    /// In elements. If it is 1, each element of a [`Piece`] takes the next scale.
    pub stretch: usize,
    /// In stretches.
    row: usize,
    /// In elements.
    span: usize,
    /// The axes that count spans, finest first: a length, and a step in rows.
    outer: PerAxis<(usize, usize)>,
}

/// A position in a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// The number of the element at which the span ends, and how far off that is.
    end: usize,
    left: usize,
    /// Where the row starts, the stretch in it, and how much of that is behind.
    first: usize,
    index: usize,
    used: usize,
}

impl Place {
    /// That of the element which has `number` before it in the destination.
    pub fn of(number: usize) -> Self {
        Self { end: number, ..Self::default() }
    }
}

/// Some elements that are in one stretch, or in one row of single elements.
pub struct Piece {
    pub len: usize,
    /// Where the first one's scale and bias are.
    pub index: usize,
}

impl<F: Copy> Table<F> {
    /// The same for every element.
    pub fn uniform(scale: F, bias: F) -> Self {
        let endless = usize::MAX;
        let outer = PerAxis::new();
        Self {
            scales: vec![scale],
            biases: vec![bias],
            stretch: endless,
            row: 1,
            span: endless,
            outer,
        }
    }

    /// If the scaling varies, `dst` must be nested.
    pub fn new(scaling: &Scaling, dst: &Layout, narrow: impl Fn(f64) -> F) -> Self {
        if scaling.axes().next().is_none() {
            let [scales, biases] = scaling.table(&[], narrow);
            return Self::uniform(scales[0], biases[0]);
        }
        let mut order = memory_order(dst);
        order.retain(|&mut axis| dst.shape()[axis] > 1);
        let varying = order.iter().rev().filter(|&&axis| scaling.varies_along(axis));
        let varying = PerAxis::from_iter(varying.map(|&axis| (axis, dst.strides()[axis] < 0)));
        let [scales, biases] = scaling.table(&varying, narrow);

        let mut axes = order.into_iter().peekable();
        let mut take = |varies: bool| -> usize {
            let alike = || axes.next_if(|&axis| scaling.varies_along(axis) == varies);
            std::iter::from_fn(alike).map(|axis| dst.shape()[axis]).product()
        };
        let [stretch, row, repeats] = [false, true, false].map(&mut take);
        let mut outer = PerAxis::new();
        let mut step = 1;
        while let len @ 2.. = take(true) {
            outer.extend([(len, step), (take(false), 0)]);
            step *= len;
        }
        let mut table = Self { scales, biases, stretch, row, span: stretch * row * repeats, outer };
        if stretch < SHORT_STRETCH && table.repeat(1, stretch) {
            table.stretch = 1;
        }
        if table.stretch == 1 {
            table.repeat(table.row, LONG_ROW.div_ceil(table.row).min(repeats));
        }
        table
    }

    /// Repeats each `len` entries, unless the table would grow too long.
    fn repeat(&mut self, len: usize, times: usize) -> bool {
        let pays = times > 1 && self.scales.len().saturating_mul(times) <= MOST_SPELLED;
        if pays {
            for values in [&mut self.scales, &mut self.biases] {
                let mut longer = Vec::with_capacity(values.len() * times);
                values.chunks(len).for_each(|run| (0..times).for_each(|_| longer.extend(run)));
                *values = longer;
            }
            self.row *= times;
        }
        pays
    }

    fn seek(&self, number: usize) -> Place {
        if self.scales.len() == 1 {
            return Place { left: usize::MAX, ..Place::default() };
        }
        let (mut spans, within) = (number / self.span, number % self.span);
        let mut rows = 0;
        for &(len, step) in &self.outer {
            rows += spans % len * step;
            spans /= len;
        }
        Place {
            end: number - within + self.span,
            left: self.span - within,
            first: rows * self.row,
            index: within / self.stretch % self.row,
            used: within % self.stretch,
        }
    }

    /// Takes the next piece, of at least one element and at most `most`.
    #[inline(always)]
    pub fn next(&self, place: &mut Place, most: usize) -> Piece {
        if place.left == 0 {
            *place = self.seek(place.end);
        }
        let index = place.first + place.index;
        let len;
        if self.stretch == 1 {
            len = most.min(place.left).min(self.row - place.index);
            place.index += len;
        } else {
            len = most.min(self.stretch - place.used);
            place.used += len;
            if place.used == self.stretch {
                place.used = 0;
                place.index += 1;
            }
        }
        if place.index == self.row {
            place.index = 0;
        }
        place.left -= len;
        Piece { len, index }
    }
}

/// Turns an address of a nested destination into a count of the elements that lie before it.
#[derive(Clone, Debug, Default)]
pub struct Numbering {
    /// The logarithm of the bytes that a stride of 1 covers.
    unit: u32,
    origin: usize,
    /// A length and a stride, coarsest first.
    axes: PerAxis<(usize, usize)>,
}

impl Numbering {
    pub fn new(dst: &Layout, unit: usize) -> Self {
        let axis = |axis: usize| (dst.shape()[axis], dst.strides()[axis].unsigned_abs());
        let coarsest_first = memory_order(dst).into_iter().rev().map(axis);
        let mut axes = PerAxis::from_iter(coarsest_first.filter(|&(len, _)| len > 1));
        axes.dedup_by(|inner, outer| {
            let merges = inner.0.checked_mul(inner.1) == Some(outer.1);
            if merges {
                *outer = (outer.0 * inner.0, inner.1);
            }
            merges
        });
        Self { unit: unit.ilog2(), origin: dst.span().start, axes }
    }

    /// Whether it was made for a destination. The default numbers every element 0.
    pub fn counts(&self) -> bool {
        !self.axes.is_empty()
    }

    /// The number of the element that lies `bytes` after the base.
    pub fn at(&self, bytes: usize) -> usize {
        let count = |(number, rest), &(len, stride): &(usize, usize)| match stride {
            1 => (number * len + rest, 0),
            _ => (number * len + rest / stride, rest % stride),
        };
        self.axes.iter().fold((0, (bytes >> self.unit).wrapping_sub(self.origin)), count).0
    }
}
