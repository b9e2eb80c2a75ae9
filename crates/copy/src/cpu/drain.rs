//! Emptying the stage into the destination, a little at a time.

use std::mem::MaybeUninit;
use std::ptr;

use super::band::Segment;
use super::convert::Chunk;
use super::output::Output;
use super::simd::{LINE, Vector, fence};
use crate::nest::Axis;

/// How many destination bytes are written at a time.
const PIECE: usize = 512;

/// How finished bytes reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// The kernel writes them itself, and there is no stage.
    Direct,
    Cached,
    /// As whole cache lines that bypass the cache, which spares reading them first.
    Streaming,
    /// Cell by cell, this far apart.
    Scattered { cell: usize, spacing: isize },
}

/// The start of a cache line, held back until the write that continues it completes the line.
#[derive(Clone, Copy)]
struct Carry {
    /// The last bytes written. Those after the last line boundary have not been stored yet.
    bytes: MaybeUninit<[u8; LINE]>,
    /// Where they end in the destination. Null if nothing is held.
    end: *mut u8,
}

impl Carry {
    const EMPTY: Self = Self { bytes: MaybeUninit::uninit(), end: ptr::null_mut() };

    /// Stores what is held, the ordinary way.
    #[inline(always)]
    unsafe fn flush(&mut self) {
        let held = self.end.addr() % LINE;
        if held != 0 {
            // SAFETY: the write that set `end` was at least a line long, and owned these bytes.
            unsafe { self.end.sub(held).copy_from_nonoverlapping(self.bytes.as_ptr().cast::<u8>().add(LINE - held), held) };
        }
        self.end = ptr::null_mut();
    }

    /// Writes `len` bytes, streaming every line that they complete.
    #[inline(always)]
    unsafe fn stream<V: Vector>(&mut self, src: *const u8, dst: *mut u8, len: usize) {
        let head = dst.addr().wrapping_neg() % LINE;
        // SAFETY: the caller vouches for `len` bytes on both sides. A joined line starts with
        // bytes that this carry holds, and every streamed line is aligned.
        unsafe {
            if len < LINE {
                self.flush();
                return dst.copy_from_nonoverlapping(src, len);
            }
            if head != 0 && self.end == dst {
                let joined = [self.bytes, src.cast::<MaybeUninit<[u8; LINE]>>().read()];
                stream_line::<V>(joined.as_ptr().cast::<u8>().add(head), dst.add(head).sub(LINE));
            } else {
                self.flush();
                if head != 0 {
                    dst.copy_from_nonoverlapping(src, head);
                }
            }
            let mut done = head;
            while done + LINE <= len {
                stream_line::<V>(src.add(done), dst.add(done));
                done += LINE;
            }
            self.end = dst.add(len);
            if done < len {
                self.bytes = src.add(len - LINE).cast::<MaybeUninit<[u8; LINE]>>().read();
            }
        }
    }
}

#[inline(always)]
unsafe fn stream_line<V: Vector>(src: *const u8, dst: *mut u8) {
    for i in 0..LINE / V::BYTES {
        // SAFETY: the caller vouches for one line on both sides, aligned in the destination.
        unsafe { V::load(src.add(i * V::BYTES)).stream(dst.add(i * V::BYTES)) };
    }
}

/// `memcpy` without the call, for runs of a few lines.
#[inline(always)]
unsafe fn store<V: Vector>(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: the caller vouches for `len` bytes on both sides. The last line overlaps the others.
    unsafe {
        let Some(last) = len.checked_sub(LINE) else { return dst.copy_from_nonoverlapping(src, len) };
        let mut done = 0;
        loop {
            let at = done.min(last);
            for i in 0..LINE / V::BYTES {
                V::load(src.add(at + i * V::BYTES)).store(dst.add(at + i * V::BYTES));
            }
            if at == last {
                return;
            }
            done += LINE;
        }
    }
}

/// A strip that waits to be written.
pub struct Backlog<'a> {
    pub segments: &'a [Segment],
    /// What the segments' `from` counts from.
    pub from: *const u8,
    /// What their `dst` counts from.
    pub position: isize,
    pub column_bytes: usize,
}

pub struct Drain<'a> {
    output: Output<'a>,
    stores: Stores,
    /// [`PIECE`], in source bytes.
    piece: usize,
    carries: Vec<Carry>,
    backlog: Backlog<'a>,
    /// How much of the first segment has been written.
    done: usize,
    /// How many more bytes may be written for now.
    credit: isize,
}

impl<'a> Drain<'a> {
    #[inline(always)]
    pub fn new(output: Output<'a>, stores: Stores, carries: usize) -> Self {
        Self {
            output,
            stores,
            piece: output.converter.map_or(PIECE, |converter| converter.unconverted(PIECE)),
            carries: vec![Carry::EMPTY; if stores == Stores::Streaming { carries } else { 0 }],
            backlog: Backlog { segments: &[], from: ptr::null(), position: 0, column_bytes: 0 },
            done: 0,
            credit: 0,
        }
    }

    /// Takes on a strip. The one before must have been written.
    #[inline(always)]
    pub fn accept(&mut self, backlog: Backlog<'a>) {
        (self.backlog, self.credit) = (backlog, 0);
    }

    /// Writes about `bytes` more of the backlog, or all of it for `None`.
    ///
    /// # Safety
    /// C1 and C2 hold, and the bytes of the backlog's segments are ready and still in place.
    #[inline(always)]
    pub unsafe fn advance<V: Vector>(&mut self, bytes: Option<usize>) {
        self.credit = bytes.map_or(isize::MAX, |bytes| self.credit.saturating_add_unsigned(bytes));
        while self.credit > 0
            && let Some((segment, rest)) = self.backlog.segments.split_first()
        {
            let left = segment.columns * self.backlog.column_bytes - self.done;
            let whole = left < 2 * self.piece || matches!(self.stores, Stores::Scattered { .. });
            let take = if whole { left } else { self.piece };
            let src = self.backlog.from.wrapping_offset(segment.from + self.done as isize);
            let position = self.backlog.position + segment.dst + self.done as isize;
            // SAFETY: the caller's contract. A converted piece is under twice `PIECE`.
            unsafe { self.write::<V>(src, position, take, segment.carry) };
            self.credit -= take as isize;
            self.done += take;
            if whole {
                (self.backlog.segments, self.done) = (rest, 0);
            }
        }
    }

    #[inline(always)]
    unsafe fn write<V: Vector>(&mut self, mut src: *const u8, position: isize, mut len: usize, carry: usize) {
        let (dst, mut converted) = (self.output.at(position), Chunk::new());
        // SAFETY: passed on from `advance`.
        unsafe {
            match (self.stores, self.output.converter) {
                (Stores::Streaming, converter) => {
                    if let Some(converter) = converter {
                        converter.run(src, converted.as_mut_ptr(), len, position);
                        (src, len) = (converted.as_mut_ptr(), converter.converted(len as isize) as usize);
                    }
                    self.carries[carry].stream::<V>(src, dst, len);
                }
                (Stores::Scattered { cell, spacing }, _) => {
                    let cells = Axis { len: len / cell, src: cell as isize, dst: spacing };
                    self.output.write_cells(src, position, cell, cells);
                }
                (_, Some(converter)) => converter.run(src, dst, len, position),
                (_, None) => store::<V>(src, dst, len),
            }
        }
    }

    /// Stores what the carries hold, and makes everything visible to other threads.
    ///
    /// # Safety
    /// C1 still holds.
    pub unsafe fn finish(mut self) {
        // SAFETY: the carries hold only bytes of this job.
        self.carries.iter_mut().for_each(|carry| unsafe { carry.flush() });
        if self.stores == Stores::Streaming {
            fence();
        }
    }
}
