//! NEON vectors.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each body is the intrinsic that the trait's contract covers"
)]

use std::arch::aarch64::*;

use super::vector::Vector;

#[derive(Clone, Copy)]
pub struct Neon(uint8x16_t);

impl Vector for Neon {
    const LANES: usize = 1;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(vld1q_u8(from))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        vst1q_u8(to, self.0);
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, Self(b): Self) -> (Self, Self) {
        let a = self.0;
        let (low, high) = match WIDTH {
            1 => (vzip1q_u8(a, b), vzip2q_u8(a, b)),
            2 => {
                let a = vreinterpretq_u16_u8(a);
                let b = vreinterpretq_u16_u8(b);
                (vreinterpretq_u8_u16(vzip1q_u16(a, b)), vreinterpretq_u8_u16(vzip2q_u16(a, b)))
            }
            4 => {
                let a = vreinterpretq_u32_u8(a);
                let b = vreinterpretq_u32_u8(b);
                (vreinterpretq_u8_u32(vzip1q_u32(a, b)), vreinterpretq_u8_u32(vzip2q_u32(a, b)))
            }
            _ => {
                let a = vreinterpretq_u64_u8(a);
                let b = vreinterpretq_u64_u8(b);
                (vreinterpretq_u8_u64(vzip1q_u64(a, b)), vreinterpretq_u8_u64(vzip2q_u64(a, b)))
            }
        };
        (Self(low), Self(high))
    }

    #[inline(always)]
    unsafe fn shuffle(self, indices: Self) -> Self {
        Self(vqtbl1q_u8(self.0, indices.0))
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        Self(vorrq_u8(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(vbslq_u8(self.0, set.0, clear.0))
    }
}
