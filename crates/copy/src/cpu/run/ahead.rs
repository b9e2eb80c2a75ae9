use crate::cpu::machine::LINE;
use crate::cpu::simd::prefetch;

/// Cache lines to ask for. It only hints, so they need not exist.
///
/// Whatever moves bytes asks for about as many. Memory is fastest when requests come evenly.
#[derive(Clone, Copy)]
pub struct Ahead<'a> {
    pub base: *const u8,
    pub lines: &'a [isize],
    pub first_level: bool,
}

impl Ahead<'_> {
    pub const NOTHING: Self = Self { base: std::ptr::null(), lines: &[], first_level: false };

    /// Splits off the first `count` lines, or all if they are fewer.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Self {
        let (now, later) = self.lines.split_at(count.min(self.lines.len()));
        self.lines = later;
        Self { lines: now, ..*self }
    }

    #[inline(always)]
    pub fn ask_one(&mut self) {
        match self.lines.split_off_first() {
            Some(&line) if self.first_level => prefetch::<1>(self.base.wrapping_offset(line)),
            Some(&line) => prefetch::<2>(self.base.wrapping_offset(line)),
            None => {}
        }
    }

    /// Asks for the lines that this many bytes fill, four at a time.
    #[inline(always)]
    pub fn ask_for(&mut self, bytes: usize) {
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

    #[inline(always)]
    pub fn ask_all(mut self) {
        self.ask_for(usize::MAX);
        while !self.lines.is_empty() {
            self.ask_one();
        }
    }
}

/// The lines of both sides.
pub struct Pacer<'a> {
    pub src: Ahead<'a>,
    pub dst: Ahead<'a>,
}

impl Pacer<'_> {
    #[inline(always)]
    pub fn ask_for(&mut self, bytes: usize) {
        self.src.ask_for(bytes);
        self.dst.ask_for(bytes);
    }

    /// As [`ask_for`](Self::ask_for), for a few bytes at a time.
    #[inline(always)]
    pub fn ask_evenly(&mut self, bytes: usize) {
        let mut done = 0;
        while done < bytes && !(self.src.lines.is_empty() && self.dst.lines.is_empty()) {
            self.src.ask_one();
            self.dst.ask_one();
            done += LINE;
        }
    }

    #[inline(always)]
    pub fn ask_all(self) {
        self.src.ask_all();
        self.dst.ask_all();
    }
}

/// Asks for the lines of a run that lies `lead` bytes after this one, unless that is zero.
#[inline(always)]
pub fn ask_run(start: *const u8, lead: isize, len: usize) {
    let start = start.wrapping_offset(lead);
    let mut done = 0;
    while lead != 0 && done < len {
        prefetch::<1>(start.wrapping_add(done));
        prefetch::<1>(start.wrapping_add(done + LINE));
        done += 2 * LINE;
    }
}
