use std::mem::MaybeUninit;

/// Room on the stack for elements that are between two steps of a conversion.
#[repr(C, align(64))]
pub struct Chunk(MaybeUninit<[u8; Self::BYTES]>);

impl Chunk {
    pub const BYTES: usize = 2 << 10;

    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
