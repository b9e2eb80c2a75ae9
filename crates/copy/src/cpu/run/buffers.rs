use super::convert::Converter;
use crate::nest::Offset;

/// The memory that a schedule runs on, and how its elements change.
#[derive(Clone, Copy)]
pub struct Buffers<'a> {
    /// What the schedule's offsets count from.
    pub src: *const u8,
    pub dst: *mut u8,
    /// Where the source's span ends. A window that sticks out past its cells stops short of this.
    pub src_end: *const u8,
    /// What the whole destination's layout counts from, which tells a scale by its address.
    pub dst_base: *const u8,
    pub converter: Option<&'a Converter>,
}

// SAFETY: by C3, the threads of one copy write different bytes. All else is only read.
unsafe impl Sync for Buffers<'_> {}

impl Buffers<'_> {
    /// The buffers for a schedule that runs this much further on.
    pub fn moved(self, by: Offset) -> Self {
        Self {
            src: self.src.wrapping_offset(by.src),
            dst: self.dst.wrapping_offset(by.dst),
            ..self
        }
    }

    /// Converts `bytes` of contiguous source elements into `out`. They are neighbours in the
    /// destination, where the first belongs at `place`.
    ///
    /// # Safety
    /// Both runs are valid and do not overlap, and C2.
    #[inline(always)]
    pub unsafe fn convert(&self, from: *const u8, out: *mut u8, bytes: usize, place: *const u8) {
        let converter = self.converter.expect("a schedule that converts is given a converter");
        // SAFETY: the caller's contract.
        unsafe { converter.run(from, out, bytes, self.offset_of(place)) }
    }

    /// As [`convert`](Self::convert), asking meanwhile for the lines that lie `lead` further on.
    #[inline(always)]
    pub unsafe fn convert_led(
        &self,
        from: *const u8,
        out: *mut u8,
        bytes: usize,
        place: *const u8,
        lead: Offset,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.converter.filter(|_| lead != Offset::default()) {
                Some(converter) => converter.run_led(from, out, bytes, self.offset_of(place), lead),
                None => self.convert(from, out, bytes, place),
            }
        }
    }

    #[inline(always)]
    fn offset_of(&self, place: *const u8) -> usize {
        place.addr().wrapping_sub(self.dst_base.addr())
    }
}
