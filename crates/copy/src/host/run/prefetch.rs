use crate::hardware::LINE;
use crate::host::simd::prefetch;

/// Cache lines that remain to be prefetched. That is only a hint, so they need not exist.
///
/// Whatever moves some bytes prefetches about as many. Memory is fastest when requests come evenly.
#[derive(Clone, Copy)]
pub struct PrefetchList<'a> {
    pub base: *const u8,
    pub lines: &'a [isize],
    pub first_level: bool,
}

impl PrefetchList<'_> {
    pub const NOTHING: Self = Self { base: std::ptr::null(), lines: &[], first_level: false };

    /// Splits off the first `count` lines, or all if they are fewer.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Self {
        let (now, later) = self.lines.split_at(count.min(self.lines.len()));
        self.lines = later;
        Self { lines: now, ..*self }
    }

    #[inline(always)]
    pub fn prefetch_one(&mut self) {
        match self.lines.split_off_first() {
            Some(&line) if self.first_level => prefetch::<1>(self.base.wrapping_offset(line)),
            Some(&line) => prefetch::<2>(self.base.wrapping_offset(line)),
            None => {}
        }
    }

    /// Prefetches the lines that this many bytes fill, four at a time.
    #[inline(always)]
    pub fn prefetch_bytes(&mut self, bytes: usize) {
        let mut done = 0;
        while done < bytes
            && let Some((four, rest)) = self.lines.split_first_chunk::<4>()
        {
            let lines = four.iter().map(|&line| self.base.wrapping_offset(line));
            if self.first_level {
                lines.for_each(prefetch::<1>)
            } else {
                lines.for_each(prefetch::<2>)
            }
            self.lines = rest;
            done += 4 * LINE;
        }
    }

    pub fn prefetch_rest(mut self) {
        self.prefetch_bytes(usize::MAX);
        while !self.lines.is_empty() {
            self.prefetch_one();
        }
    }
}

/// The prefetch lists of both sides.
pub struct Prefetcher<'a> {
    pub src: PrefetchList<'a>,
    pub dst: PrefetchList<'a>,
}

impl Prefetcher<'_> {
    #[inline(always)]
    fn is_done(&self) -> bool {
        self.src.lines.is_empty() && self.dst.lines.is_empty()
    }

    /// Prefetches the lines that this many bytes fill, on each side.
    #[inline(always)]
    pub fn prefetch_bytes(&mut self, bytes: usize) {
        self.src.prefetch_bytes(bytes);
        self.dst.prefetch_bytes(bytes);
    }

    /// The same by a call, which keeps a kernel small. It would cost a transpose a tenth of its speed.
    #[inline(always)]
    pub fn prefetch_bytes_apart(&mut self, bytes: usize) {
        #[inline(never)]
        fn call(prefetcher: &mut Prefetcher<'_>, bytes: usize) {
            prefetcher.prefetch_bytes(bytes);
        }
        if !self.is_done() {
            call(self, bytes);
        }
    }

    /// Prefetches the lines that this many bytes fill, from the two sides in turn.
    #[inline(always)]
    pub fn prefetch_evenly(&mut self, bytes: usize) {
        let mut done = 0;
        while done < bytes && !self.is_done() {
            self.src.prefetch_one();
            self.dst.prefetch_one();
            done += LINE;
        }
    }

    #[inline(always)]
    pub fn prefetch_rest(self) {
        if !self.is_done() {
            self.src.prefetch_rest();
            self.dst.prefetch_rest();
        }
    }
}
