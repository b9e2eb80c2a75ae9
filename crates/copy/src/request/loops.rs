//! Loops that step through several operands at once, as a conversion or a gather does.

use smallvec::SmallVec;

/// One loop: its trip count, and how many bytes each operand moves with each trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop<const N: usize> {
    pub len: usize,
    pub steps: [isize; N],
}

/// Loops, innermost first.
pub type Loops<const N: usize> = SmallVec<[Loop<N>; 5]>;

impl<const N: usize> Loop<N> {
    pub const ONCE: Self = Self { len: 1, steps: [0; N] };

    /// Moves a position in each operand by this many trips.
    #[inline(always)]
    pub fn advance(&self, at: &mut [isize; N], trips: isize) {
        for (at, step) in at.iter_mut().zip(&self.steps) {
            *at += step * trips;
        }
    }

    /// Runs the loop backwards, moving `start` to where it used to end.
    #[inline]
    pub fn flip(&mut self, start: &mut [isize; N]) {
        self.advance(start, self.len as isize - 1);
        self.steps = self.steps.map(|step| -step);
    }

    /// Whether `outer` goes on where this loop ends, in every operand.
    #[inline]
    pub fn is_continued_by(&self, outer: &Self) -> bool {
        let mut steps = self.steps.iter().zip(outer.steps);
        steps.all(|(step, outer)| step.checked_mul(self.len as isize) == Some(outer))
    }
}

/// Joins each loop to the one inside it, wherever it continues that one.
#[inline]
pub fn merge<const N: usize>(loops: &mut Loops<N>) {
    loops.dedup_by(|outer, inner| {
        let joins = inner.is_continued_by(outer);
        inner.len *= if joins { outer.len } else { 1 };
        joins
    });
}

/// How many trips the loops make together.
#[inline]
pub fn trips<const N: usize>(loops: &[Loop<N>]) -> usize {
    loops.iter().map(|each| each.len).product()
}

/// The trip that each of some loops is on.
pub type Index = SmallVec<[usize; 8]>;

/// The index of the first trip. `SmallVec::from_elem` would call `memset`, for every box of a copy.
#[inline(always)]
pub fn zeros(loops: usize) -> Index {
    if loops <= 8 { Index::from_buf_and_len([0; 8], loops) } else { Index::from_elem(0, loops) }
}

/// Walks through the trips of some loops.
pub struct Walk<'a, const N: usize> {
    loops: &'a [Loop<N>],
    pub index: Index,
    pub at: [isize; N],
}

impl<'a, const N: usize> Walk<'a, N> {
    /// Starts at trip number `trip` of loops that begin at `start`.
    #[inline(always)]
    pub fn new(loops: &'a [Loop<N>], start: [isize; N], mut trip: usize) -> Self {
        let mut walk = Self { loops, index: zeros(loops.len()), at: start };
        for (index, each) in walk.index.iter_mut().zip(loops) {
            if trip != 0 {
                *index = trip % each.len;
                trip /= each.len;
                each.advance(&mut walk.at, *index as isize);
            }
        }
        walk
    }

    /// Makes some trips of the first loop, which must have as many left.
    #[inline]
    pub fn skip(&mut self, trips: usize) {
        if let Some(first) = self.loops.first() {
            self.index[0] += trips;
            first.advance(&mut self.at, trips as isize);
        }
    }

    /// Moves to the next trip. After the last, it returns to the first and gives `false`.
    #[inline]
    pub fn advance(&mut self) -> bool {
        for (index, each) in self.index.iter_mut().zip(self.loops) {
            if *index + 1 < each.len {
                *index += 1;
                each.advance(&mut self.at, 1);
                return true;
            }
            each.advance(&mut self.at, -(std::mem::take(index) as isize));
        }
        false
    }
}
