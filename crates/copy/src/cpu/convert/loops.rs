//! A loop for each pair of types: the scalar rule, vectorised by the compiler.

use std::marker::PhantomData;

use restride_dtype::{DType, Element, Kind, Visitor, cast};

use crate::Tier;

/// Converts `len` contiguous elements. Neither pointer need be aligned, and the runs are disjoint.
pub type Loop = unsafe fn(src: *const u8, dst: *mut u8, len: usize);

/// # Safety
/// As [`Loop`] says.
#[inline(always)]
pub unsafe fn map<S, D>(src: *const u8, dst: *mut u8, len: usize, f: impl Fn(S) -> D) {
    for i in 0..len {
        // SAFETY: the caller's contract.
        unsafe {
            dst.cast::<D>().add(i).write_unaligned(f(src.cast::<S>().add(i).read_unaligned()))
        }
    }
}

/// # Safety
/// As [`Loop`] says.
#[inline(always)]
pub unsafe fn by_rule<S: Element, D: Element>(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    unsafe { map(src, dst, len, |x: S| cast::<S, D>(x).unwrap_or_default()) }
}

/// The loop from one type to another, or `None` if they are the same or the rules forbid it.
pub fn cast_loop(from: DType, to: DType, tier: Tier) -> Option<Loop> {
    #[cfg(target_arch = "x86_64")]
    if let Some(tuned) = super::x86::tuned(from, to, tier) {
        return Some(tuned);
    }
    from.visit(Source(to, tier))
}

struct Source(DType, Tier);

impl Visitor for Source {
    type Output = Option<Loop>;

    fn visit<S: Element>(self) -> Option<Loop> {
        if const { matches!(S::DTYPE.kind(), Kind::Float8) } {
            None
        } else {
            self.0.visit(Destination::<S>(self.1, PhantomData))
        }
    }
}

struct Destination<S>(Tier, PhantomData<S>);

impl<S: Element> Visitor for Destination<S> {
    type Output = Option<Loop>;

    fn visit<D: Element>(self) -> Option<Loop> {
        if const { S::DTYPE as u8 == D::DTYPE as u8 || !S::DTYPE.can_cast(D::DTYPE) } {
            return None;
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Tier::Avx2 | Tier::Avx512 => Some(super::x86::by_rule::<S, D>),
            _ => Some(by_rule::<S, D>),
        }
    }
}
