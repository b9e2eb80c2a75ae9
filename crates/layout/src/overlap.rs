//! Which index lies at an offset, and whether two do.
//!
//! Both are bounded knapsack problems. Taking the axes by falling stride leaves one candidate at
//! each level for any layout that slicing and permuting can make, so the search is linear in the
//! rank. Only hand-made interleaved strides branch, and those get a fixed budget.

use core::cmp::Reverse;

use crate::{Dims, Layout, LayoutError, Order, PerAxis, Result};

const BUDGET: u32 = 1 << 18;

#[derive(Clone, Copy)]
struct Term {
    axis: usize,
    stride: i128,
    last: i128,
    /// How far the terms after this one reach together.
    rest: i128,
}

struct Search {
    /// Whether steps are differences of two indices, which can be negative and must not all be 0.
    differences: bool,
    budget: u32,
    steps: PerAxis<i128>,
}

impl Search {
    /// Whether steps along `terms` can add up to `target`, or `None` when the budget runs out.
    fn reaches(&mut self, terms: &[Term], target: i128) -> Option<bool> {
        let Some((&Term { axis, stride, last, rest }, terms)) = terms.split_first() else {
            return Some(target == 0 && (!self.differences || self.steps.iter().any(|&s| s != 0)));
        };
        let (least, rest_least) = if self.differences { (-last, -rest) } else { (0, 0) };
        let low = least.max(-(rest - target).div_euclid(stride));
        for step in low..=last.min((target - rest_least).div_euclid(stride)) {
            self.budget = self.budget.checked_sub(1)?;
            self.steps[axis] = step;
            if self.reaches(terms, target - step * stride)? {
                return Some(true);
            }
        }
        Some(false)
    }
}

impl Layout {
    /// The axes that move through memory, by falling stride.
    fn terms(&self) -> PerAxis<Term> {
        let moving = self.axes().enumerate().filter(|&(_, (len, stride))| len > 1 && stride != 0);
        let term = |(axis, (len, stride)): (usize, (usize, isize))| Term {
            axis,
            stride: stride.unsigned_abs() as i128,
            last: len as i128 - 1,
            rest: 0,
        };
        let mut terms: PerAxis<Term> = moving.map(term).collect();
        terms.sort_unstable_by_key(|term| Reverse(term.stride));
        let mut rest = 0;
        for term in terms.iter_mut().rev() {
            term.rest = rest;
            rest += term.last * term.stride;
        }
        terms
    }

    fn search(&self, differences: bool) -> Search {
        Search { differences, budget: BUDGET, steps: PerAxis::from_elem(0, self.rank()) }
    }

    /// Whether an axis of length 2 or more has stride 0.
    fn is_broadcast(&self) -> bool {
        self.axes().any(|(len, stride)| len > 1 && stride == 0)
    }

    /// Whether each axis steps clear of all that the finer ones reach.
    ///
    /// Such a layout cannot overlap, and [`LayoutOps`](crate::LayoutOps) keep a layout nested.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert!(Layout::row_major([2, 3])?.transpose().is_nested());
    /// assert!(!Layout::new([3, 2], [2, 3], 0)?.is_nested());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn is_nested(&self) -> bool {
        // Every copy asks this. For a few axes, comparing all pairs is quicker than sorting.
        let steps_clear = |(axis, (len, stride)): (usize, (usize, isize))| {
            let step = stride.unsigned_abs();
            let reach = |(other, (len, stride)): (usize, (usize, isize))| {
                let is_finer = other != axis && stride.unsigned_abs() <= step;
                if is_finer { (len - 1) * stride.unsigned_abs() } else { 0 }
            };
            len == 1 || step > self.axes().enumerate().map(reach).sum()
        };
        self.is_contiguous(Order::RowMajor) || self.axes().enumerate().all(steps_clear)
    }

    /// Whether two indices may share an offset. `false` is always exact.
    ///
    /// So is `true`, except for interleaved strides so intricate that a bounded search cannot
    /// settle the question.
    ///
    /// ```
    /// use restride_layout::{Layout, RepeatOps};
    ///
    /// assert!(Layout::row_major([4])?.windows(0, 2, 1)?.may_overlap());
    /// assert!(!Layout::new([3, 2], [2, 3], 0)?.may_overlap());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn may_overlap(&self) -> bool {
        !self.is_nested()
            && (self.is_broadcast() || self.search(true).reaches(&self.terms(), 0) != Some(false))
    }

    /// Checks that no two indices share an offset, as a mutable view needs.
    ///
    /// ```
    /// use restride_layout::{Layout, RepeatOps};
    ///
    /// assert!(Layout::row_major([3])?.broadcast_to([2, 3])?.check_disjoint().is_err());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// [`LayoutError::Overlapping`] if the layout [may overlap](Self::may_overlap).
    pub fn check_disjoint(&self) -> Result<()> {
        if !self.may_overlap() {
            return Ok(());
        }
        Err(LayoutError::Overlapping { shape: self.shape.to_vec(), strides: self.strides.to_vec() })
    }

    /// An index whose element lies at `offset`: the inverse of [`offset_of`](Self::offset_of).
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(*Layout::row_major([2, 3])?.index_of(5)?, [1, 2]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If no element lies there, or the search of [`may_overlap`](Self::may_overlap) gives up.
    pub fn index_of(&self, offset: usize) -> Result<Dims> {
        let span = self.span();
        let mut search = self.search(false);
        if !span.contains(&offset)
            || search.reaches(&self.terms(), (offset - span.start) as i128) != Some(true)
        {
            return Err(LayoutError::NoSuchOffset { offset });
        }
        let index = self.axes().zip(search.steps).map(|((len, stride), steps)| {
            if stride < 0 { len - 1 - steps as usize } else { steps as usize }
        });
        Ok(Dims(index.collect()))
    }
}
