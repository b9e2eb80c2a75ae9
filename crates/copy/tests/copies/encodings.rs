//! Any byte order and byte strides, with any conversion, on every tier and tuning.

use crate::support::check::noise;
use crate::support::fenced::{Against, Fenced};
use crate::support::steps::Steps;
use crate::support::{layouts, oracle, seeds, tunings};
use fastrand::Rng;
use restride_copy::dtype::{DType, Kind};
use restride_copy::layout::{Layout, RepeatOps};
use restride_copy::{ByteOrder, Encoding, RawDestination, RawSource, copy_raw};

#[derive(Debug)]
struct Side {
    layout: Layout,
    dtype: DType,
    encoding: Encoding,
}

impl Side {
    /// The elements of a layout, perhaps swapped, and perhaps as a field of records.
    fn random(rng: &mut Rng, layout: &Layout, dtype: DType) -> Self {
        let order = if rng.bool() { ByteOrder::Big } else { ByteOrder::Little };
        let encoding = Encoding::NATIVE.with_byte_order(order);
        if rng.bool() {
            return Self { layout: layout.clone(), dtype, encoding };
        }
        // Either each element or each row is followed by some bytes.
        let record = (dtype.size() + rng.usize(..4)) as isize;
        let rows_only = rng.bool();
        let stride = |&stride: &isize| {
            stride * if rows_only && stride.abs() == 1 { dtype.size() as isize } else { record }
        };
        let strides = Vec::from_iter(layout.strides().iter().map(stride));
        let layout = Layout::from_strides(layout.shape(), strides).unwrap();
        Self { layout, dtype, encoding: encoding.with_byte_strides() }
    }

    fn end(&self) -> usize {
        self.encoding.bytes(&self.layout, self.dtype.size()).end
    }

    fn place(&self, offset: usize) -> std::ops::Range<usize> {
        let start = offset * self.encoding.unit(self.dtype.size());
        start..start + self.dtype.size()
    }

    /// From its own byte order to ours, or back.
    fn swap(&self, element: &mut [u8]) {
        let parts = if self.dtype.kind() == Kind::Complex { 2 } else { 1 };
        if self.encoding.byte_order() != ByteOrder::NATIVE {
            element.chunks_mut(self.dtype.size() / parts).for_each(<[u8]>::reverse);
        }
    }

    /// The elements, packed and native, and the buffer without them.
    fn sift(&self, buffer: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let mut elements = Vec::new();
        let mut gaps = buffer.to_vec();
        for offset in self.layout.offsets() {
            let start = elements.len();
            elements.extend(&buffer[self.place(offset)]);
            self.swap(&mut elements[start..]);
            gaps[self.place(offset)].fill(0);
        }
        (elements, gaps)
    }
}

/// With `overlap`, both sides lie in one buffer.
fn check(seed: u64, overlap: bool) {
    let rng = &mut Rng::with_seed(seed);
    let (src, dst) = layouts::pair(rng, if seed.is_multiple_of(16) { 100_000 } else { 6000 });
    let steps = Steps::random(rng, dst.shape());
    let src = Side::random(rng, &src, steps.from);
    let dst = Side::random(rng, &dst, steps.to);
    let source = Fenced::new(&noise(rng, src.end()), Against::End);
    let before = noise(rng, if overlap { dst.end().max(src.end()) } else { dst.end() });

    let wide = Side { layout: src.layout.clone().broadcast_to(dst.layout.shape()).unwrap(), ..src };
    let inputs = wide.sift(if overlap { &before } else { &source }).0;
    let (mut expected, gaps) = dst.sift(&before);
    let pairs = inputs.chunks(src.dtype.size()).zip(expected.chunks_mut(dst.dtype.size()));
    pairs.zip(dst.layout.indices()).for_each(|((from, to), index)| steps.apply(&index, from, to));

    let mut buffer = Fenced::new(&before, Against::End);
    for tuning in tunings() {
        buffer.copy_from_slice(&before);
        let base = buffer.as_mut_ptr();
        let from =
            RawSource::new(if overlap { base } else { source.as_ptr() }, &src.layout, src.dtype);
        let from = from.with_encoding(src.encoding).with_gaps_readable(rng.bool());
        let to = RawDestination::new(base, &dst.layout, dst.dtype).with_encoding(dst.encoding);
        // SAFETY: the buffers cover their layouts.
        let result = tuning.scope(|| unsafe { copy_raw(from, to, &steps.conversion) });
        let context = || format!("seed {seed}: {src:?} to {dst:?} with {tuning:?}");
        result.unwrap_or_else(|error| panic!("{error}: {}", context()));
        let actual = dst.sift(&buffer);
        oracle::assert_same(dst.dtype, &actual.0, &expected, context);
        assert!(actual.1 == gaps, "a gap was written: {}", context());
    }
}

#[test]
fn every_step_rides_in_one_copy() {
    seeds(1200).for_each(|seed| check(seed, false));
}

#[test]
fn overlapping_sides_read_the_source_first() {
    seeds(200).for_each(|seed| check(seed, true));
}

#[test]
fn elements_that_share_a_byte_are_no_destination() {
    let encoding = Encoding::NATIVE.with_byte_strides();
    let disjoint = |stride| encoding.check_disjoint(&Layout::new([2], [stride], 0).unwrap(), 4);
    assert!(disjoint(3).is_err() && disjoint(4).is_ok());
}
