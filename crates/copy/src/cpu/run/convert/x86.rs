//! The loops of AVX2 and AVX-512, where the rules alone would miss an instruction or lack one.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract of `Blocks` and the tier cover each body")]

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use restride_dtype::{DType, Element, Kind};

use super::casts::{BLOCK, Blocks, Family, Word, map};
use super::rules::{Odd, Real, odd_i64, odd_u64};

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

/// What a tier converts with. Each method is as [`Blocks`] says, and needs the tier.
trait Instructions {
    /// One block of `f16` to `f32`, and back.
    unsafe fn widen(src: *const u8, dst: *mut u8);
    unsafe fn narrow(src: *const u8, dst: *mut u8);

    /// Blocks of any other pair.
    #[inline(always)]
    unsafe fn by_rule<S: Real + Element, D: Real>(
        src: *const u8,
        dst: *mut u8,
        blocks: usize,
        _: DType,
    ) {
        map(src, dst, blocks, S::to::<D>);
    }
}

/// Converts by the rules, before or after the instructions for `f16` if it is on either side.
#[inline(always)]
unsafe fn convert<I: Instructions, S: Real + Element, D: Real + Element>(
    src: *const u8,
    dst: *mut u8,
    blocks: usize,
) {
    if const { !matches!((S::DTYPE, D::DTYPE), (DType::F16, _) | (_, DType::F16)) } {
        return I::by_rule::<S, D>(src, dst, blocks, D::DTYPE);
    }
    for i in 0..blocks {
        let (src, dst) = (src.add(i * BLOCK * size_of::<S>()), dst.add(i * BLOCK * size_of::<D>()));
        let mut singles = MaybeUninit::<[f32; BLOCK]>::uninit();
        let singles = singles.as_mut_ptr().cast();
        if const { matches!(S::DTYPE, DType::F16) } {
            I::widen(src, singles);
            I::by_rule::<f32, D>(singles, dst, 1, D::DTYPE);
        } else {
            I::by_rule::<S, Odd>(src, singles, 1, D::DTYPE);
            I::narrow(singles, dst);
        }
    }
}

pub struct Avx2;

impl Family for Avx2 {
    type Loop = Blocks;

    fn pair<S: Real + Element, D: Real + Element>() -> Blocks {
        #[target_feature(enable = "avx2,f16c")]
        unsafe fn run<S: Real + Element, D: Real + Element>(
            src: *const u8,
            dst: *mut u8,
            n: usize,
        ) {
            convert::<Avx2, S, D>(src, dst, n);
        }
        run::<S, D>
    }

    fn swap<W: Word, const N: usize>() -> Blocks {
        #[target_feature(enable = "avx2")]
        unsafe fn run<W: Word, const N: usize>(src: *const u8, dst: *mut u8, blocks: usize) {
            map(src, dst, N * blocks, W::swapped);
        }
        run::<W, N>
    }
}

impl Instructions for Avx2 {
    #[inline(always)]
    unsafe fn widen(src: *const u8, dst: *mut u8) {
        for i in 0..BLOCK / 8 {
            let halves = _mm_loadu_si128(src.add(16 * i).cast());
            _mm256_storeu_ps(dst.add(32 * i).cast(), _mm256_cvtph_ps(halves));
        }
    }

    #[inline(always)]
    unsafe fn narrow(src: *const u8, dst: *mut u8) {
        for i in 0..BLOCK / 8 {
            let singles = _mm256_loadu_ps(src.add(32 * i).cast());
            _mm_storeu_si128(dst.add(16 * i).cast(), _mm256_cvtps_ph::<NEAREST>(singles));
        }
    }

    /// AVX2 has nothing between floats and 64-bit integers, so those go by way of other types.
    #[inline(always)]
    unsafe fn by_rule<S: Real + Element, D: Real>(
        src: *const u8,
        dst: *mut u8,
        blocks: usize,
        to: DType,
    ) {
        let (to_float, exact) = (to.kind() == Kind::Float, to == DType::F64);
        if const { matches!(S::DTYPE, DType::I64) } && to_float {
            map(src, dst, blocks, |x: i64| D::from_f64(double(if exact { x } else { odd_i64(x) })));
        } else if const { matches!(S::DTYPE, DType::U64) } && to_float {
            map(src, dst, blocks, |x: u64| D::from_f64(if exact { x } else { odd_u64(x) } as f64));
        } else if const { matches!(S::DTYPE.kind(), Kind::Float) && size_of::<D>() == 8 }
            && !to_float
        {
            for i in 0..blocks {
                let (src, dst) = (src.add(i * BLOCK * size_of::<S>()), dst.add(i * BLOCK * 8));
                to_long::<S, D>(src, dst, if to == DType::U64 { 0 } else { i32::MIN });
            }
        } else {
            map(src, dst, blocks, S::to::<D>);
        }
    }
}

/// `x as f64`. Each half is laid into the mantissa of a power of two, which is then taken away.
#[inline(always)]
fn double(x: i64) -> f64 {
    let power = |exponent: u64| (1023 + exponent) << 52;
    let high = f64::from_bits(power(84) | (x as u64 >> 32 ^ 1 << 31));
    let low = f64::from_bits(power(52) | x as u64 & u64::from(u32::MAX));
    high - ((1u128 << 84) + (1 << 63) + (1 << 52)) as f64 + low
}

/// One block of floats to 64-bit integers of at least `least`: as `i32`, if that holds them all.
#[inline(always)]
unsafe fn to_long<S: Real, D: Real>(src: *const u8, dst: *mut u8, least: i32) {
    let mut small = MaybeUninit::<[i32; BLOCK]>::uninit();
    map(src, small.as_mut_ptr().cast(), 1, S::to::<i32>);
    let small = small.assume_init();
    if small.iter().fold(true, |all, &x| all & (x != i32::MIN) & (x != i32::MAX)) {
        map(small.as_ptr().cast(), dst, 1, |x: i32| D::from_i32(x.max(least)));
    } else {
        one_by_one::<S, D>(src, dst, 1);
    }
}

#[inline(never)]
unsafe fn one_by_one<S: Real, D: Real>(src: *const u8, dst: *mut u8, blocks: usize) {
    map(src, dst, blocks, S::to::<D>);
}

pub struct Avx512;

impl Family for Avx512 {
    type Loop = Blocks;

    fn pair<S: Real + Element, D: Real + Element>() -> Blocks {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        unsafe fn run<S: Real + Element, D: Real + Element>(
            src: *const u8,
            dst: *mut u8,
            n: usize,
        ) {
            convert::<Avx512, S, D>(src, dst, n);
        }
        run::<S, D>
    }

    fn swap<W: Word, const N: usize>() -> Blocks {
        #[target_feature(enable = "avx512f,avx512bw")]
        unsafe fn run<W: Word, const N: usize>(src: *const u8, dst: *mut u8, blocks: usize) {
            map(src, dst, N * blocks, W::swapped);
        }
        run::<W, N>
    }
}

impl Instructions for Avx512 {
    #[inline(always)]
    unsafe fn widen(src: *const u8, dst: *mut u8) {
        for i in 0..BLOCK / 16 {
            let halves = _mm256_loadu_si256(src.add(32 * i).cast());
            _mm512_storeu_ps(dst.add(64 * i).cast(), _mm512_cvtph_ps(halves));
        }
    }

    #[inline(always)]
    unsafe fn narrow(src: *const u8, dst: *mut u8) {
        for i in 0..BLOCK / 16 {
            let singles = _mm512_loadu_ps(src.add(64 * i).cast());
            _mm256_storeu_si256(dst.add(32 * i).cast(), _mm512_cvtps_ph::<NEAREST>(singles));
        }
    }
}
