//! Block scaling of a box with any strides, by a few copies whose factors broadcast.
//!
//! On the way, 4-bit values have a byte each. Integers that have an *offset*, which is their zero point
//! and the 8 of an int4, pass through an `i16` that has none.

use std::ops::Range;

use restride_dtype::DType;

use crate::host::copy::run_request;
use crate::host::pointers::BasePointers;
use crate::host::run::with_scratch;
use crate::request::blocks::{Blocks, Role, Stored, packed_part};
use crate::request::cast::Cast;
use crate::request::copy::Request;
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::PerBlock;
use crate::tuning::Tuning;

/// The type whose casts pack and unpack any two 4-bit codes.
const PAIR: DType = DType::F4E2M1FnX2;

/// The values with some indices, and the numbers of the blocks that they touch.
pub struct StridedBox<'a> {
    pub blocks: &'a Blocks,
    pub ranges: &'a [Range<usize>],
    pub scales: &'a PerBlock,
    pub zero_points: Option<PerBlock>,
    pub tuning: Tuning,
}

impl StridedBox<'_> {
    /// The offset of each block, times `sign`.
    fn offsets(&self, sign: f32) -> Option<PerBlock> {
        let base = if self.blocks.values == Stored::Int4 { 8.0 } else { 0.0 };
        let values = match &self.zero_points {
            Some(zero_points) => zero_points.values.clone(),
            None if base != 0.0 => vec![0.0; self.scales.values.len()],
            None => return None,
        };
        Some(PerBlock { values, layout: self.scales.layout.clone() }.map(|own| sign * (own + base)))
    }

    /// Quantises the box, which both sides are. C1 holds for them.
    pub unsafe fn encode(&self, src: RawSource<'_>, dst: RawDestination<'_>) {
        let tuning = self.tuning;
        let offsets = self.offsets(1.0);
        let steps =
            [Some((self.scales, Role::Divisor)), offsets.as_ref().map(|all| (all, Role::Addend))];
        // SAFETY: the caller vouches for both sides, and the first copy fills the stage.
        unsafe {
            if !self.blocks.is_paired() {
                return self.apply_each(steps, src, dst, tuning);
            }
            let [codes, pairs] = [self.ranges, &self.blocks.storing(self.ranges)].map(packed_part);
            with_scratch(codes.len(), |stage| {
                self.apply_each(steps, src, RawDestination::new(stage, &codes, dst.dtype), tuning);
                if self.blocks.values == Stored::Int4 {
                    let codes = std::slice::from_raw_parts_mut(stage, codes.len());
                    codes.iter_mut().for_each(|code| *code = (*code).min(15));
                }
                let dst = RawDestination { dtype: PAIR, ..dst };
                repack(RawSource::new(stage, &pairs, DType::U16), dst, tuning);
            });
        }
    }

    /// Dequantises the box, which both sides are. C1 holds for them. `writing` tunes the last copy.
    pub unsafe fn decode(&self, src: RawSource<'_>, dst: RawDestination<'_>, writing: Tuning) {
        let offsets = self.offsets(-1.0);
        let steps = [
            offsets.as_ref().map(|all| (all, Role::Addend)),
            Some((self.scales, Role::Multiplier)),
        ];
        // SAFETY: the caller vouches for both sides, and the first copy fills the stage.
        unsafe {
            if !self.blocks.is_paired() {
                return self.apply_each(steps, src, dst, writing);
            }
            let [codes, pairs] = [self.ranges, &self.blocks.storing(self.ranges)].map(packed_part);
            with_scratch(codes.len(), |stage| {
                let staged = RawDestination::new(stage, &pairs, DType::U16);
                repack(RawSource { dtype: PAIR, ..src }, staged, self.tuning);
                let codes = RawSource::new(stage, &codes, src.dtype).with_gaps_readable(true);
                self.apply_each(steps, codes, dst, writing);
            });
        }
    }

    /// Applies one step, or two with an `i16` between them.
    unsafe fn apply_each(
        &self,
        steps: [Option<(&PerBlock, Role)>; 2],
        src: RawSource<'_>,
        dst: RawDestination<'_>,
        writing: Tuning,
    ) {
        // SAFETY: the caller vouches for both sides, and the first step fills the stage.
        unsafe {
            let [Some(first), Some(second)] = steps else {
                let only = steps[0].or(steps[1]).expect("there are scales");
                return self.apply(only, src, dst, writing);
            };
            let layout = &packed_part(self.ranges);
            with_scratch(layout.len() * size_of::<i16>(), |stage| {
                let staged = RawDestination::new(stage, layout, DType::I16);
                self.apply(first, src, staged, self.tuning);
                self.apply(second, staged.written().with_gaps_readable(true), dst, writing);
            });
        }
    }

    unsafe fn apply(
        &self,
        (numbers, role): (&PerBlock, Role),
        src: RawSource<'_>,
        dst: RawDestination<'_>,
        tuning: Tuning,
    ) {
        let numbers = &numbers.factors();
        for region in self.blocks.regions(self.ranges) {
            let cast = region.cast(src.dtype, dst.dtype, numbers, role);
            let [from, to] = [src.layout, dst.layout].map(|layout| region.values(layout));
            let request = Request::casting(&from, &to, [src.encoding, dst.encoding], cast);
            // SAFETY: the caller vouches for both sides, of which these are parts.
            unsafe { run_request(&request, BasePointers::new(src, dst.base), tuning) };
        }
    }
}

/// Packs or unpacks 4-bit codes, by the types of the pointers.
unsafe fn repack(src: RawSource<'_>, dst: RawDestination<'_>, tuning: Tuning) {
    let request = Request::casting(
        src.layout,
        dst.layout,
        Default::default(),
        Cast::plain(src.dtype, dst.dtype),
    );
    // SAFETY: the caller vouches for both sides. A byte has but one encoding.
    unsafe { run_request(&request, BasePointers::new(src, dst.base), tuning) }
}
