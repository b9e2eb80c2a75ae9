//! Emptying the stage into the destination, a little at a time.

use std::mem::MaybeUninit;
use std::ptr;

use super::band::Segment;
use super::convert::Chunk;
use super::output::Output;
use super::simd::{LINE, Vector};
use crate::nest::Axis;

/// How many bytes are written at a time. A conversion does twice as many, to pay for its call.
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
    Scattered {
        cell: usize,
        spacing: isize,
    },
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
            unsafe {
                self.end.sub(held).copy_from_nonoverlapping(
                    self.bytes.as_ptr().cast::<u8>().add(LINE - held),
                    held,
                )
            };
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
            let joins = head != 0 && self.end == dst;
            let mut joined = [MaybeUninit::uninit(); 2];
            if joins {
                joined = [self.bytes, src.cast::<MaybeUninit<[u8; LINE]>>().read()];
            } else {
                self.flush();
                if head != 0 {
                    dst.copy_from_nonoverlapping(src, head);
                }
            }
            let done = head + (len - head) / LINE * LINE;
            let (mut from, mut to) = (src.add(head), dst.add(head));
            while to < dst.add(done) {
                stream_line::<V>(from, to);
                (from, to) = (from.add(LINE), to.add(LINE));
            }
            // Last, since this load spans two stores and must wait for them to leave the queue.
            if joins {
                stream_line::<V>(joined.as_ptr().cast::<u8>().add(head), dst.add(head).sub(LINE));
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
        let Some(last) = len.checked_sub(LINE) else {
            return dst.copy_from_nonoverlapping(src, len);
        };
        let mut done = 0;
        while done < last {
            store_line::<V>(src.add(done), dst.add(done));
            done += LINE;
        }
        store_line::<V>(src.add(last), dst.add(last));
    }
}

#[inline(always)]
unsafe fn store_line<V: Vector>(src: *const u8, dst: *mut u8) {
    for i in 0..LINE / V::BYTES {
        // SAFETY: the caller vouches for one line on both sides.
        unsafe { V::load(src.add(i * V::BYTES)).store(dst.add(i * V::BYTES)) };
    }
}

/// A strip that waits to be written.
#[derive(Clone, Copy)]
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
    work: Work<'a>,
}

#[derive(Clone, Copy)]
struct Work<'a> {
    backlog: Backlog<'a>,
    /// How much of the first segment has been written.
    done: usize,
    /// How many more bytes may be written for now.
    credit: isize,
}

struct Piece {
    src: *const u8,
    position: isize,
    len: usize,
    carry: usize,
}

impl Work<'_> {
    /// The next `size` bytes of a segment, or all that is left of it if that is under twice as much.
    #[inline(always)]
    fn next(&mut self, size: usize) -> Option<Piece> {
        let (segment, rest) = self.backlog.segments.split_first().filter(|_| self.credit > 0)?;
        let (done, left) =
            (self.done as isize, segment.columns * self.backlog.column_bytes - self.done);
        let len = if left < 2 * size {
            (self.backlog.segments, self.done) = (rest, 0);
            left
        } else {
            self.done += size;
            size
        };
        self.credit -= len as isize;
        let src = self.backlog.from.wrapping_offset(segment.from + done);
        Some(Piece {
            src,
            position: self.backlog.position + segment.dst + done,
            len,
            carry: segment.carry,
        })
    }
}

impl<'a> Drain<'a> {
    #[inline(always)]
    pub fn new(output: Output<'a>, stores: Stores, carries: usize) -> Self {
        Self {
            output,
            stores,
            piece: output
                .converter
                .map_or(PIECE, |converter| converter.unconverted(2 * PIECE).min(2 * PIECE)),
            carries: vec![Carry::EMPTY; if stores == Stores::Streaming { carries } else { 0 }],
            work: Work {
                backlog: Backlog { segments: &[], from: ptr::null(), position: 0, column_bytes: 0 },
                done: 0,
                credit: 0,
            },
        }
    }

    /// Takes on a strip. The one before must have been written.
    #[inline(always)]
    pub fn accept(&mut self, backlog: Backlog<'a>) {
        self.work = Work { backlog, done: 0, credit: 0 };
    }

    /// Writes about `bytes` more of the backlog, or all of it for `None`.
    ///
    /// # Safety
    /// C1 and C2 hold, and the bytes of the backlog's segments are ready and still in place.
    #[inline(always)]
    pub unsafe fn advance<V: Vector>(&mut self, bytes: Option<usize>) {
        let mut work = self.work;
        work.credit = bytes.map_or(isize::MAX, |bytes| work.credit.saturating_add_unsigned(bytes));
        let (output, piece, carries) = (self.output, self.piece, self.carries.as_mut_ptr());
        let mut converted = Chunk::new();
        // SAFETY: the caller's contract. There is a carry for each segment, and a converted piece
        // fits a chunk. Each arm is its own loop, which keeps its state in registers.
        unsafe {
            match (self.stores, output.converter) {
                (Stores::Streaming, None) => {
                    while let Some(Piece { src, position, len, carry }) = work.next(piece) {
                        (*carries.add(carry)).stream::<V>(src, output.base.offset(position), len);
                    }
                }
                (Stores::Streaming, Some(converter)) => {
                    while let Some(Piece { src, position, len, carry }) = work.next(piece) {
                        converter.run(src, converted.as_mut_ptr(), len, position);
                        let len = converter.converted(len as isize) as usize;
                        (*carries.add(carry)).stream::<V>(
                            converted.as_mut_ptr(),
                            output.at(position),
                            len,
                        );
                    }
                }
                (Stores::Scattered { cell, spacing }, _) => {
                    while let Some(Piece { src, position, len, .. }) = work.next(usize::MAX / 2) {
                        output.write_cells(
                            src,
                            position,
                            cell,
                            Axis { len: len / cell, src: cell as isize, dst: spacing },
                        );
                    }
                }
                (_, Some(converter)) => {
                    while let Some(Piece { src, position, len, .. }) = work.next(4 * piece) {
                        converter.run(src, output.at(position), len, position);
                    }
                }
                (_, None) => {
                    while let Some(Piece { src, position, len, .. }) = work.next(4 * piece) {
                        store::<V>(src, output.base.offset(position), len);
                    }
                }
            }
        }
        self.work = work;
    }

    /// Stores what the carries hold.
    ///
    /// # Safety
    /// C1 still holds.
    pub unsafe fn finish(mut self) {
        // SAFETY: the carries hold only bytes of this job.
        self.carries.iter_mut().for_each(|carry| unsafe { carry.flush() });
    }
}
