//! Loaders and storers for blocks of one value. The compiler vectorises the loop around them.

use std::marker::PhantomData;

use restride_dtype::{DType, Element, NarrowFormat, Value, cast};

use crate::kernel::{Arithmetic, Block, WIDEST_INT8_SCALE, loader, storer};
use crate::range::finite_range;
use crate::rules::{Float, Odd, Real};

#[derive(Clone, Copy)]
pub struct One<T>(pub T);

impl<T: Copy> Block for One<T> {
    const LEN: usize = 1;
}

/// An element that is loaded as the block's own type.
pub struct Raw;
/// An integer `T` that is made from a float, which the recipe may ask to round first.
pub struct Whole<T>(PhantomData<T>);
/// A narrow float with a byte to itself. The recipe has its format.
pub struct Code;
/// The block's own type, clamped to the range of the recipe's destination.
pub struct Clamped;
/// The block's own type, with its bytes reversed.
pub struct Swapped;
/// An `f32` that rounds to a narrower float as the block's value would: see [`Odd`].
pub struct RoundedToOdd;
/// A `T` that [`cast`] makes, for the complex types.
pub struct ByRule<T>(PhantomData<T>);

const fn bits<T>() -> usize {
    8 * size_of::<T>()
}

/// Its field is one load or store even in an unoptimised build, where `read_unaligned` is several calls.
#[repr(C, packed)]
struct Unaligned<T>(T);

#[inline(always)]
unsafe fn read<T: Copy>(from: *const u8) -> T {
    // SAFETY: a loader is given its element.
    unsafe { (*(from as *const Unaligned<T>)).0 }
}

#[inline(always)]
unsafe fn write<T: Copy>(to: *mut u8, value: T) {
    // SAFETY: a storer is given room for its element.
    unsafe { (*(to as *mut Unaligned<T>)).0 = value }
}

pub fn format_of(dtype: DType) -> NarrowFormat {
    dtype.narrow_format().expect("the kernel was chosen for a narrow float")
}

loader!([T: Copy] Raw => One<T>, bits::<T>(), |from| One(read::<T>(from)));
loader!([T: Real, W: Real] T => One<W>, bits::<T>(), |from| {
    One(read::<T>(from).to())
});
loader!([] Code => One<f32>, 8,
    |recipe| -> NarrowFormat { format_of(recipe.from) },
    |format, from| One(format.decode(from.read()))
);

storer!([W: Real, T: Real] One<W> => T, bits::<T>(), |One(x), to| write(to, x.to::<T>()));
storer!([W: Float, T: Real] One<W> => Whole<T>, bits::<T>(),
    |recipe| -> W { W::rounder(recipe.rounds) },
    |&rounder, One(x), to| write(to, x.rounded(rounder).to::<T>())
);
storer!([] One<f32> => Code, 8,
    |recipe| -> (NarrowFormat, Option<bool>) { (format_of(recipe.to), recipe.saturates) },
    |&(format, saturates), One(x), to| to.write(match saturates {
        Some(saturates) => format.encode(x, saturates),
        None => format.encode_plain(x),
    })
);
storer!([T: Element + PartialOrd] One<T> => Clamped, bits::<T>(),
    |recipe| -> [T; 2] { bounds(recipe.to) },
    |&[least, greatest], One(x), to| {
        let raised = if x < least { least } else { x };
        write(to, if raised > greatest { greatest } else { raised })
    }
);
storer!([T: Real + PartialEq] One<T> => RoundedToOdd, 32, |One(x), to| {
    // What is too small for an `f32` must not become zero, which `float8_e8m0fnu` lacks.
    let odd = x.to::<Odd>().0;
    write(to, odd.to_bits() | u32::from((odd == 0.0) & (x != T::default())))
});
storer!([S: Element, T: Element] One<S> => ByRule<T>, bits::<T>(), |One(x), to| {
    write(to, cast::<S, T>(x).unwrap_or_default())
});

/// As much of the range of `to` as a `T` holds. They are both integers, or both floats.
fn bounds<T: Element>(to: DType) -> [T; 2] {
    let own = finite_range(T::DTYPE);
    let held = |bound: Value| T::from_value(bound).filter(|x| x.to_value() == Some(bound));
    [0, 1].map(|end| held(finite_range(to)[end]).or(held(own[end])).unwrap_or_default())
}

storer!([] One<u16> => Swapped, 16, |One(x), to| write(to, x.swap_bytes()));
storer!([] One<u32> => Swapped, 32, |One(x), to| write(to, x.swap_bytes()));
storer!([] One<u64> => Swapped, 64, |One(x), to| write(to, x.swap_bytes()));
storer!([] One<[u32; 2]> => Swapped, 64, |One([re, im]), to| {
    write(to, [re.swap_bytes(), im.swap_bytes()])
});
storer!([] One<[u64; 2]> => Swapped, 128, |One([re, im]), to| {
    write(to, [re.swap_bytes(), im.swap_bytes()])
});

/// Two 4-bit codes, one in each byte. They count as `LEN` elements: one pair, or two values.
#[derive(Clone, Copy)]
pub struct TwoCodes<const LEN: usize>(u16);

impl<const LEN: usize> Block for TwoCodes<LEN> {
    const LEN: usize = LEN;
}

/// Two float4 values in one byte, the first in the low bits.
pub struct Nibbles;

loader!([const LEN: usize] Raw => TwoCodes<LEN>, 16 / LEN, |from| {
    TwoCodes(u16::from_le(from.cast::<u16>().read_unaligned()))
});
loader!([const LEN: usize] Nibbles => TwoCodes<LEN>, 8 / LEN, |from| {
    let byte = u16::from(from.read());
    TwoCodes((byte | byte << 4) & 0x0f0f)
});
storer!([const LEN: usize] TwoCodes<LEN> => Raw, 16 / LEN, |TwoCodes(codes), to| {
    write(to, codes.to_le())
});
storer!([const LEN: usize] TwoCodes<LEN> => Nibbles, 8 / LEN, |TwoCodes(codes), to| {
    to.write((codes | codes >> 4) as u8)
});

/// Two int4 values in one byte, each plus 8. Unpacked, each is an `i8`.
pub struct Int4Pair;

loader!([] Int4Pair => TwoCodes<2>, 4, |from| {
    let codes = [from.read() & 0xf, from.read() >> 4];
    TwoCodes(u16::from_le_bytes([codes[0].wrapping_sub(8), codes[1].wrapping_sub(8)]))
});
storer!([] TwoCodes<2> => Int4Pair, 4, |TwoCodes(values), to| {
    let code = |byte: u16| ((byte as i8).clamp(-8, 7) + 8) as u8;
    to.write(code(values) | code(values >> 8) << 4)
});

/// A 64-bit integer `T`, loaded into 128 bits, where scaling it cannot overflow.
pub struct Long<T>(PhantomData<T>);

loader!([T: Copy + Into<i128>] Long<T> => One<i128>, 64, |from| {
    One(read::<T>(from).into())
});
// It stores the low 64 bits, which a later hop narrows to the destination.
storer!([] One<i128> => Long<u64>, 64,
    |recipe| -> [i128; 2] { finite_range(recipe.to).map(integer) },
    |&[least, greatest], One(x), to| write(to, x.clamp(least, greatest) as u64)
);

fn integer(value: Value) -> i128 {
    match value {
        Value::Signed(value) => value.into(),
        Value::Unsigned(value) => value.into(),
        _ => unreachable!("exact scaling gives an integer"),
    }
}

macro_rules! arithmetic {
    ($($number:ty: $factor:ty,)*) => {$(
        impl Arithmetic for One<$number> {
            type Factor = $factor;

            #[inline(always)]
            unsafe fn splat(from: *const $factor) -> Self {
                // SAFETY: the trait's contract.
                Self(unsafe { from.read_unaligned() } as $number)
            }

            #[inline(always)]
            unsafe fn factors(from: *const $factor) -> Self {
                // SAFETY: the trait's contract.
                unsafe { Self::splat(from) }
            }

            #[inline(always)]
            unsafe fn affine(self, scale: Self, bias: Self) -> Self {
                Self(self.0 * scale.0 + bias.0)
            }

            #[inline(always)]
            unsafe fn divide(self, scale: Self) -> Self {
                Self(self.0 / scale.0)
            }

            #[inline(always)]
            unsafe fn stop_int8(self, scale: Self) -> Self {
                let least = -127 as $number;
                let stops = (scale.0 == WIDEST_INT8_SCALE as $number) & (self.0 < least);
                Self(if stops { least } else { self.0 })
            }
        }
    )*};
}

arithmetic! {
    f32: f32,
    f64: f64,
    i128: f64,
}
