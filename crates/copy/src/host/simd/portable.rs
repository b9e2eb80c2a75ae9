//! Vectors as arrays: the tier for any processor, and the definition of what each operation does.

use std::array::from_fn;

use super::vector::Vector;
use crate::hardware::LANE;

#[derive(Clone, Copy)]
pub struct Lanes<const N: usize>([[u8; LANE]; N]);

impl<const N: usize> Vector for Lanes<N> {
    const LANES: usize = N;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the trait's contract. Byte arrays need no alignment.
        Self(unsafe { from.cast::<[[u8; LANE]; N]>().read() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: as above.
        unsafe { to.cast::<[[u8; LANE]; N]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        // SAFETY: as above.
        Self(from_fn(|lane| unsafe { from(lane).cast::<[u8; LANE]>().read() }))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8) {
        // SAFETY: as above.
        (0..N).for_each(|lane| unsafe { to(lane).cast::<[u8; LANE]>().write(self.0[lane]) });
    }

    #[inline(always)]
    unsafe fn splat(lane: &[u8; LANE]) -> Self {
        Self([*lane; N])
    }

    #[inline]
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> (Self, Self) {
        let mut low = self;
        let mut high = self;
        for lane in 0..N {
            for at in (0..LANE / 2).step_by(WIDTH) {
                for (half, from) in [(&mut low, at), (&mut high, at + LANE / 2)] {
                    half.0[lane][2 * at..][..WIDTH].copy_from_slice(&self.0[lane][from..][..WIDTH]);
                    half.0[lane][2 * at + WIDTH..][..WIDTH]
                        .copy_from_slice(&other.0[lane][from..][..WIDTH]);
                }
            }
        }
        (low, high)
    }

    #[inline(never)]
    unsafe fn shuffle(self, indices: Self) -> Self {
        let pick =
            |lane: usize, index: u8| self.0[lane].get(usize::from(index)).copied().unwrap_or(0);
        Self(from_fn(|lane| indices.0[lane].map(|index| pick(lane, index))))
    }

    #[inline]
    unsafe fn or(self, other: Self) -> Self {
        let bits = u128::from_ne_bytes;
        Self(from_fn(|lane| (bits(self.0[lane]) | bits(other.0[lane])).to_ne_bytes()))
    }

    #[inline]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        let bits = |vector: Self, lane: usize| u128::from_ne_bytes(vector.0[lane]);
        let pick = |i| bits(self, i) & bits(set, i) | !bits(self, i) & bits(clear, i);
        Self(from_fn(|lane| pick(lane).to_ne_bytes()))
    }

    #[inline]
    unsafe fn transpose_lanes(vectors: [Self; 4]) -> [Self; 4] {
        from_fn(|i| Self(from_fn(|lane| vectors[lane].0[i % N])))
    }
}
