//! A loop for each pair of types, from register to register.

use std::marker::PhantomData;

use restride_dtype::{Bool, DType, Element, Kind, Visitor, bf16, cast, f16};

use super::rules::Real;
use crate::cpu::machine::LINE;
use crate::cpu::run::cells::each_trip;
use crate::nest::{Axis, Sizes};
use crate::tier::Tier;

/// The elements that are converted at once.
pub const BLOCK: usize = 32;

/// Converts some whole blocks. Neither pointer need be aligned, and the runs are disjoint.
pub type Blocks = unsafe fn(src: *const u8, dst: *mut u8, blocks: usize);

/// Applies `convert` to each element of some blocks, in a loop that the compiler vectorises.
///
/// # Safety
/// As [`Blocks`] says.
#[inline(always)]
pub unsafe fn map<S, D>(src: *const u8, dst: *mut u8, blocks: usize, convert: impl Fn(S) -> D) {
    let mut i = 0;
    while i < blocks * BLOCK {
        // SAFETY: the caller's contract.
        unsafe {
            dst.cast::<D>().add(i).write_unaligned(convert(src.cast::<S>().add(i).read_unaligned()))
        };
        i += 1;
    }
}

/// Converts the elements of two loops, the inner first, one by one.
pub type Strided = unsafe fn(src: *const u8, dst: *mut u8, inner: &Axis, outer: &Axis);

/// # Safety
/// The elements are valid, and those that are written are apart from those that are read.
#[inline(always)]
unsafe fn strided<S, D>(
    src: *const u8,
    dst: *mut u8,
    inner: &Axis,
    outer: &Axis,
    convert: impl Fn(S) -> D,
) {
    // SAFETY: the caller's contract.
    each_trip(src, dst, *inner, *outer, |from, to| unsafe {
        to.cast::<D>().write_unaligned(convert(from.cast::<S>().read_unaligned()));
    });
}

/// A loop for each pair of real types.
pub trait Family {
    type Loop;

    fn pair<S: Real + Element, D: Real + Element>() -> Self::Loop;

    /// The loop that swaps the bytes of elements that are `N` words.
    fn swap<W: Word, const N: usize>() -> Self::Loop;
}

pub trait Word: Copy {
    fn swapped(self) -> Self;
}

macro_rules! words {
    ($($ty:ty)*) => {$(
        impl Word for $ty {
            #[inline(always)]
            fn swapped(self) -> Self {
                self.swap_bytes()
            }
        }
    )*};
}

words!(u16 u32 u64);

fn swap<F: Family>(dtype: DType) -> F::Loop {
    match (dtype, dtype.size()) {
        (DType::Complex64, _) => F::swap::<u32, 2>(),
        (DType::Complex128, _) => F::swap::<u64, 2>(),
        (_, 2) => F::swap::<u16, 1>(),
        (_, 4) => F::swap::<u32, 1>(),
        (_, 8) => F::swap::<u64, 1>(),
        _ => unreachable!("{dtype} has no byte order"),
    }
}

struct OneByOne;

impl Family for OneByOne {
    type Loop = Strided;

    fn pair<S: Real + Element, D: Real + Element>() -> Strided {
        // SAFETY: the contract of `strided`, which is that of `Strided`.
        |src, dst, inner, outer| unsafe { strided(src, dst, inner, outer, S::to::<D>) }
    }

    fn swap<W: Word, const N: usize>() -> Strided {
        // SAFETY: as above.
        |src, dst, inner, outer| unsafe {
            strided(src, dst, inner, outer, |x: [W; N]| x.map(W::swapped))
        }
    }
}

struct Baseline;

impl Family for Baseline {
    type Loop = Blocks;

    fn pair<S: Real + Element, D: Real + Element>() -> Blocks {
        // SAFETY: the contract of `Blocks`.
        |src, dst, blocks| unsafe { map(src, dst, blocks, S::to::<D>) }
    }

    fn swap<W: Word, const N: usize>() -> Blocks {
        // SAFETY: as above.
        |src, dst, blocks| unsafe { map(src, dst, N * blocks, W::swapped) }
    }
}

/// Evaluates `$body` with `$ty` as a real type. Complex types and narrow floats give `None`.
macro_rules! with_real {
    ($dtype:expr, $ty:ident => $body:expr) => {
        with_real!(@ $dtype, $ty, $body, Bool Bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8,
            I16 i16, I32 i32, I64 i64, F16 f16, Bf16 bf16, F32 f32, F64 f64)
    };
    (@ $dtype:expr, $ty:ident, $body:expr, $($variant:ident $real:ty),*) => {
        match $dtype {
            $(DType::$variant => { type $ty = $real; $body })*
            _ => None,
        }
    };
}
pub(super) use with_real;

/// Integers wrap, so a pair of them shares its loop with others. This is the pair that has it.
const fn representative(from: DType, to: DType) -> (DType, DType) {
    const fn unsigned(dtype: DType) -> DType {
        [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize]
    }
    match (from.kind(), to.kind()) {
        (Kind::Signed | Kind::Unsigned, Kind::Bool) => (unsigned(from), to),
        (Kind::Signed, Kind::Signed | Kind::Unsigned) if from.size() >= to.size() => {
            (unsigned(from), unsigned(to))
        }
        (Kind::Bool | Kind::Signed | Kind::Unsigned, Kind::Signed) => (from, unsigned(to)),
        _ => (from, to),
    }
}

const fn has_own_loop(from: DType, to: DType) -> bool {
    let shared = representative(from, to);
    shared.0 as u8 == from as u8 && shared.1 as u8 == to as u8 && from as u8 != to as u8
}

fn real_pair<F: Family>(from: DType, to: DType) -> Option<F::Loop> {
    fn from_type<F: Family, S: Real + Element>(to: DType) -> Option<F::Loop> {
        with_real!(to, D => own::<F, S, D>())
    }
    fn own<F: Family, S: Real + Element, D: Real + Element>() -> Option<F::Loop> {
        if const { has_own_loop(S::DTYPE, D::DTYPE) } { Some(F::pair::<S, D>()) } else { None }
    }
    let (from, to) = representative(from, to);
    with_real!(from, S => from_type::<F, S>(to))
}

/// Finds the loop of a pair with a complex side, by the scalar rule.
struct ComplexFrom(DType);

impl Visitor for ComplexFrom {
    type Output = Option<(Blocks, Strided)>;

    fn visit<S: Element>(self) -> Option<(Blocks, Strided)> {
        self.0.visit(ComplexTo::<S>(PhantomData))
    }
}

struct ComplexTo<S>(PhantomData<S>);

impl<S: Element> Visitor for ComplexTo<S> {
    type Output = Option<(Blocks, Strided)>;

    fn visit<D: Element>(self) -> Option<(Blocks, Strided)> {
        if const {
            let complex = matches!(S::DTYPE.kind(), Kind::Complex)
                || matches!(D::DTYPE.kind(), Kind::Complex);
            let narrow = S::DTYPE.narrow_format().is_some();
            !complex || narrow || S::DTYPE as u8 == D::DTYPE as u8 || !S::DTYPE.can_cast(D::DTYPE)
        } {
            return None;
        }
        fn rule<S: Element, D: Element>(x: S) -> D {
            cast(x).unwrap_or_default()
        }
        Some((
            // SAFETY: the contract of `Blocks`.
            |src, dst, blocks| unsafe { map(src, dst, blocks, rule::<S, D>) },
            // SAFETY: the contract of `Strided`.
            |src, dst, inner, outer| unsafe { strided(src, dst, inner, outer, rule::<S, D>) },
        ))
    }
}

/// The loop from one type to another.
#[derive(Clone, Copy, Debug)]
pub struct CastLoop {
    pub blocks: Blocks,
    pub strided: Strided,
    sizes: Sizes,
}

impl CastLoop {
    /// `None` if the bytes stay as they are, a side is a narrow float, or the rules forbid the pair.
    pub fn new(from: DType, to: DType, tier: Tier) -> Option<Self> {
        let real = match tier {
            #[cfg(target_arch = "x86_64")]
            Tier::Avx512 if !cfg!(restride_model_avx512) => {
                real_pair::<super::x86::Avx512>(from, to)
            }
            #[cfg(target_arch = "x86_64")]
            Tier::Avx2 | Tier::Avx512 => real_pair::<super::x86::Avx2>(from, to),
            _ => real_pair::<Baseline>(from, to),
        };
        let real = real.zip(real_pair::<OneByOne>(from, to));
        let (blocks, strided) = real.or_else(|| from.visit(ComplexFrom(to)))?;
        Some(Self { blocks, strided, sizes: Sizes { src: from.size(), dst: to.size() } })
    }

    /// The loop that reverses the bytes of each number of a type that has several.
    pub fn swap(dtype: DType, tier: Tier) -> Self {
        let blocks = match tier {
            #[cfg(target_arch = "x86_64")]
            Tier::Avx512 if !cfg!(restride_model_avx512) => swap::<super::x86::Avx512>(dtype),
            #[cfg(target_arch = "x86_64")]
            Tier::Avx2 | Tier::Avx512 => swap::<super::x86::Avx2>(dtype),
            _ => swap::<Baseline>(dtype),
        };
        Self { blocks, strided: swap::<OneByOne>(dtype), sizes: Sizes::both(dtype.size()) }
    }

    /// Converts `len` contiguous elements.
    ///
    /// # Safety
    /// Both runs are valid and do not overlap, and C2.
    #[inline]
    pub unsafe fn run(&self, src: *const u8, dst: *mut u8, len: usize) {
        let Self { blocks, strided, sizes } = *self;
        // SAFETY: the caller's contract. The first block and the last overlap the others.
        unsafe {
            let Some(last) = len.checked_sub(BLOCK) else {
                let run = Axis { len, src: sizes.src as isize, dst: sizes.dst as isize };
                return strided(src, dst, &run, &Axis::ONCE);
            };
            let convert =
                |at: usize, count| blocks(src.add(at * sizes.src), dst.add(at * sizes.dst), count);
            // Stores that straddle lines are worth one more block to avoid, if there are many.
            let misfit = (dst.addr().wrapping_neg() % LINE) >> sizes.dst.trailing_zeros();
            let first = if len >= 16 * BLOCK { misfit % BLOCK } else { 0 };
            if first > 0 {
                convert(0, 1);
            }
            convert(first, (len - first) / BLOCK);
            if !(len - first).is_multiple_of(BLOCK) {
                convert(last, 1);
            }
        }
    }
}
