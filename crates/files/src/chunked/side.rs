//! One array of a copy, seen in the pattern's *elementary* axes, which both arrays are made of.
//!
//! Each axis of the array is a group of elementary axes. A box of those is one box of the array only if,
//! in each group, every axis outside a partial one has a single index. Otherwise it takes several calls.

use std::cmp::Reverse;
use std::ops::Range;

use restride_tensor::Result;
use restride_tensor::layout::{Layout, LayoutError};

use super::array::{Description, Element};
use super::grid::{Ranges, dense, pieces, whole};

/// An elementary axis of more than one index.
#[derive(Clone, Copy, Debug)]
struct Member {
    axis: usize,
    /// The array's axis that it is part of, and how far one index moves along that.
    group: usize,
    step: usize,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub element: Element,
    pub is_chunked: bool,
    shape: Vec<usize>,
    chunks: Vec<usize>,
    /// The elementary shape.
    lens: Vec<usize>,
    /// In the order of storage, innermost first. An axis that repeats a source is not among them.
    members: Vec<Member>,
}

pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Side {
    /// `split` gives a layout of the array's shape its elementary axes.
    pub fn new(
        array: &Description,
        lens: &[usize],
        split: impl Fn(Layout) -> Result<Layout, LayoutError>,
    ) -> Result<Self> {
        let shape = array.layout.shape();
        let mut order = Vec::from_iter(0..shape.len());
        order.sort_by_key(|&axis| (array.layout.strides()[axis].unsigned_abs(), Reverse(axis)));
        let stored = dense(&whole(shape), order, 0);
        let split = split(stored.clone())?;
        let member = |axis: usize| {
            let stride = split.strides()[axis];
            let holds = |&group: &usize| {
                let own = stored.strides()[group];
                (own..own * shape[group] as isize).contains(&stride)
            };
            let group = (0..shape.len()).find(holds).filter(|_| split.shape()[axis] > 1)?;
            Some(Member { axis, group, step: (stride / stored.strides()[group]) as usize })
        };
        let mut members = Vec::from_iter((0..lens.len()).filter_map(member));
        members.sort_by_key(|member| split.strides()[member.axis]);
        let chunks = array.chunks.clone().unwrap_or_else(|| vec![1; shape.len()]);
        if chunks.len() != shape.len() || chunks.contains(&0) && !array.layout.is_empty() {
            return Err(restride_tensor::copy::CopyError::BadBlock {
                block: chunks,
                shape: shape.into(),
            }
            .into());
        }
        Ok(Self {
            element: array.element,
            is_chunked: array.chunks.is_some(),
            shape: shape.into(),
            chunks,
            lens: lens.into(),
            members,
        })
    }

    /// Its elementary axes, innermost first.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.axis)
    }

    /// The least box whose copies tile the array without cutting a chunk, if it must be `aligned`.
    /// Otherwise it is a box of about a chunk's size.
    pub fn unit(&self, aligned: bool) -> Vec<usize> {
        let mut unit = vec![1; self.lens.len()];
        let mut left = Vec::from_iter(
            self.chunks.iter().zip(&self.shape).map(|(&chunk, &len)| chunk.min(len)),
        );
        for &Member { axis, group, step } in &self.members {
            let len = self.lens[axis];
            let chunk = left[group];
            let is_outermost = step * len == self.shape[group];
            (unit[axis], left[group]) =
                if is_outermost || len.is_multiple_of(chunk) || !aligned && chunk < len {
                    (chunk.min(len), 1)
                } else if aligned {
                    (len, chunk / gcd(chunk, len))
                } else {
                    (len, chunk.div_ceil(len))
                };
        }
        unit
    }

    /// The members that one call covers, and those that need a call for each index.
    fn split_members(&self, ranges: &[Range<usize>]) -> (Vec<Member>, Vec<Member>) {
        let mut has_partial = vec![false; self.shape.len()];
        self.members.iter().partition(|member| {
            let is_partial = ranges[member.axis].len() < self.lens[member.axis];
            let is_covered = !has_partial[member.group];
            has_partial[member.group] |= is_partial;
            is_covered
        })
    }

    /// How a box lies in its buffer, where the bytes of each call follow those of the one before.
    pub fn buffer_layout(&self, ranges: &[Range<usize>]) -> Layout {
        let (covered, mut looped) = self.split_members(ranges);
        looped.sort_by_key(|member| Reverse(member.axis));
        dense(ranges, covered.iter().chain(&looped).map(|member| member.axis), 0)
    }

    /// Calls `work` with each box of the array that a box is made of, and with its place in the buffer.
    pub fn each_call(
        &self,
        ranges: &[Range<usize>],
        mut work: impl FnMut(&[Range<usize>], Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (covered, looped) = self.split_members(ranges);
        let bytes = covered
            .iter()
            .fold(self.element.size(), |bytes, member| bytes * ranges[member.axis].len());
        let mut cell = self.lens.clone();
        looped.iter().for_each(|member| cell[member.axis] = 1);
        for (number, piece) in pieces(ranges, &cell).enumerate() {
            work(&self.array_box(&piece), number * bytes..(number + 1) * bytes)?;
        }
        Ok(())
    }

    /// The box of the array that an elementary box is, if one call covers it.
    pub fn array_box(&self, piece: &[Range<usize>]) -> Ranges {
        let mut ranges = vec![0..1; self.shape.len()];
        for &Member { axis, group, step } in &self.members {
            ranges[group].start += piece[axis].start * step;
            ranges[group].end += (piece[axis].end - 1) * step;
        }
        ranges
    }
}
