//! Finding the values that a cast would change.
//!
//! A chunk is cast there and back in vectors. If it comes back the same, and no integer on the way
//! could have wrapped or saturated both times, nothing changed. Only other chunks are looked at
//! value by value.

use std::marker::PhantomData;

use restride_dtype::{Bool, DType, Element, Kind, Value, Visitor, bf16, f16};

use super::casts::with_real;
use super::chunk::Chunk;
use super::converter::Converter;
use super::rules::Real;
use crate::cpu::simd::{Routine, Vector};
use crate::tier::Tier;

/// Two runs of one type, their length, and where to say whether they pass.
type Test = for<'a> unsafe fn((*const u8, *const u8, usize, &'a mut bool));

/// Passes if the runs hold the same values.
struct Same<T>(PhantomData<T>);

impl<T: Real + Element> Routine for Same<T> {
    type Args<'a> = (*const u8, *const u8, usize, &'a mut bool);

    #[inline(always)]
    unsafe fn run<V: Vector>((a, b, len, passes): Self::Args<'_>) {
        let mut all = true;
        for i in 0..len {
            // SAFETY: the caller vouches for both runs.
            let [a, b] = unsafe {
                [a.cast::<T>().add(i).read_unaligned(), b.cast::<T>().add(i).read_unaligned()]
            };
            all &= match (T::DTYPE, T::DTYPE.kind()) {
                (DType::F64, _) => is_same(a.to::<f64>(), b.to()),
                (_, Kind::Float) => is_same(a.to::<f32>(), b.to()),
                _ => a == b,
            };
        }
        *passes = all;
    }
}

#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
fn is_same<F: PartialEq>(a: F, b: F) -> bool {
    (a == b) | (a != a) & (b != b)
}

/// Passes if no integer of the first run is negative, or else none is the least or the greatest.
struct Ordinary<T, const SIGN: bool>(PhantomData<T>);

impl<T: Real + Element, const SIGN: bool> Routine for Ordinary<T, SIGN> {
    type Args<'a> = (*const u8, *const u8, usize, &'a mut bool);

    #[inline(always)]
    unsafe fn run<V: Vector>((run, _, len, passes): Self::Args<'_>) {
        let [least, greatest] = [f32::NEG_INFINITY, f32::INFINITY].map(T::from_f32);
        let mut all = true;
        for i in 0..len {
            // SAFETY: the caller vouches for the run.
            let x = unsafe { run.cast::<T>().add(i).read_unaligned() };
            all &= match SIGN {
                true => x.to::<i64>() >= 0,
                false => (x != greatest) & ((x != least) | (T::DTYPE.kind() == Kind::Unsigned)),
            };
        }
        *passes = all;
    }
}

/// The bits of the integers that a type holds without a gap.
fn exact_bits(dtype: DType) -> usize {
    match dtype {
        DType::Bf16 => 8,
        DType::F16 => 11,
        DType::F32 => 24,
        DType::F64 => 53,
        _ => 8 * dtype.size() - usize::from(dtype.kind() == Kind::Signed),
    }
}

/// The side on which a value can change and yet come back, and the test that rules that out.
fn guard(from: DType, to: DType, tier: Tier) -> Option<(usize, Test)> {
    let side = |kind| [from, to].iter().position(|dtype| dtype.kind() == kind);
    let dtype = |side: usize| [from, to][side];
    if let (Some(signed), Some(_)) = (side(Kind::Signed), side(Kind::Unsigned)) {
        let test = match dtype(signed).size() {
            1 => tier.compile::<Ordinary<i8, true>>(),
            2 => tier.compile::<Ordinary<i16, true>>(),
            4 => tier.compile::<Ordinary<i32, true>>(),
            _ => tier.compile::<Ordinary<i64, true>>(),
        };
        return Some((signed, test));
    }
    let float = side(Kind::Float)?;
    let test = match dtype(1 - float) {
        integer if exact_bits(integer) <= exact_bits(dtype(float)) => return None,
        DType::U16 => tier.compile::<Ordinary<u16, false>>(),
        DType::U32 => tier.compile::<Ordinary<u32, false>>(),
        DType::U64 => tier.compile::<Ordinary<u64, false>>(),
        DType::I16 => tier.compile::<Ordinary<i16, false>>(),
        DType::I32 => tier.compile::<Ordinary<i32, false>>(),
        DType::I64 => tier.compile::<Ordinary<i64, false>>(),
        _ => return None,
    };
    Some((1 - float, test))
}

pub struct ChangeFinder {
    from: DType,
    to: DType,
    /// `None` where the bytes stay as they are.
    there: Option<Converter>,
    back: Option<Converter>,
    /// `None` if a side is complex or a narrow float.
    same: Option<Test>,
    guard: Option<(usize, Test)>,
}

impl ChangeFinder {
    pub fn new(from: DType, to: DType, tier: Tier) -> Self {
        let same = with_real!(from, T => Some(tier.compile::<Same<T>>() as Test));
        Self {
            from,
            to,
            there: Converter::plain(from, to, tier),
            back: Converter::plain(to, from, tier),
            same: same.filter(|_| to.kind() != Kind::Complex && to.narrow_format().is_none()),
            guard: guard(from, to, tier),
        }
    }

    /// The position and the value of the first of `len` contiguous elements that would change.
    ///
    /// # Safety
    /// They are readable, and C2.
    pub unsafe fn first(&self, src: *const u8, len: usize) -> Option<(usize, Value)> {
        let room = Chunk::BYTES / self.from.size().max(self.to.size());
        (0..len).step_by(room).find_map(|done| {
            let chunk = src.wrapping_add(done * self.from.size());
            // SAFETY: the caller's contract.
            let (i, value) = unsafe { self.first_in_chunk(chunk, room.min(len - done)) }?;
            Some((done + i, value))
        })
    }

    unsafe fn first_in_chunk(&self, before: *const u8, len: usize) -> Option<(usize, Value)> {
        let (mut there, mut back) = (Chunk::new(), Chunk::new());
        // SAFETY: the contract of `first`. Each chunk has room, and is written before it is read.
        unsafe {
            let cast = |cast: &Option<Converter>, from: *const u8, to: *mut u8| {
                cast.as_ref().map_or(from, |cast| {
                    cast.run(from, to, len * cast.sizes.src, 0);
                    to
                })
            };
            let passes = |test: Test, a, b| {
                let mut passes = false;
                test((a, b, len, &mut passes));
                passes
            };
            let sides = [before, cast(&self.there, before, there.as_mut_ptr())];
            if let Some(same) = self.same
                && passes(same, before, cast(&self.back, sides[1], back.as_mut_ptr()))
                && self.guard.is_none_or(|(side, test)| passes(test, sides[side], sides[side]))
            {
                return None;
            }
            (0..len).find_map(|i| {
                let read =
                    |dtype: DType, run: *const u8| dtype.visit(Read(run.add(i * dtype.size())));
                let before = read(self.from, sides[0])?;
                (!before.is_same(read(self.to, sides[1])?)).then_some((i, before))
            })
        }
    }
}

/// Reads the element that it points to. Only made from pointers to readable elements.
struct Read(*const u8);

impl Visitor for Read {
    type Output = Option<Value>;

    fn visit<T: Element>(self) -> Option<Value> {
        // SAFETY: the type's invariant.
        unsafe { self.0.cast::<T>().read_unaligned() }.to_value()
    }
}
