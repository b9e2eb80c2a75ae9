//! Following a plan.
//!
//! A temporary file holds the boxes of the first pass one after another, so it is written in order.
//! Within each lie the pieces that the boxes of the second pass cut it into, each ready to be read at once.

use std::ops::Range;

use restride_tensor::copy::{Conversion, CopyError, Encoding, copy_bytes};
use restride_tensor::layout::Layout;
use restride_tensor::{DynView, DynViewMut, Error, Result};

use super::array::{Destination, Element, Source};
use super::buffer::BoxBuffer;
use super::grid::{Ranges, dense, elements_before, part, pieces, volume, whole};
use super::pipeline::{End, run_pass};
use super::plan::Plan;
use crate::disk::errors::in_file;
use crate::disk::positioned::{read_exact_at, reserve, write_all_at};
use crate::progress::{Progress, report};

type Indices<'a> = &'a [Range<usize>];

impl Plan {
    /// Copies the source into the destination. `progress` counts the destination's bytes, and is asked
    /// after every box. The [module](super) has an example.
    ///
    /// If it fails or is stopped, some boxes of the destination are new, and the rest are as they were.
    /// With two passes, all are as they were until half of the bytes are reported.
    ///
    /// # Errors
    /// If either end fails, a value is refused, the temporary file has no room, or `progress` stops it.
    pub fn run(
        &self,
        source: &mut dyn Source,
        destination: &mut dyn Destination,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        let total = self.bytes(self.to.element);
        let mut done = 0;
        let mut written = |ranges: Option<Ranges>| {
            done +=
                ranges.map_or(0, |ranges| volume(&ranges) as u64 * self.to.element.size() as u64);
            report(progress, done / self.passes.len().max(1) as u64, total)
        };
        written(None)?;
        let read = End {
            needs_calling_thread: source.needs_calling_thread(),
            work: &mut |ranges, buffer| {
                self.from.each_call(ranges, |own, at| source.read(own, &mut buffer.bytes(at)))
            },
        };
        let write = End {
            needs_calling_thread: destination.needs_calling_thread(),
            work: &mut |ranges, buffer| {
                self.to.each_call(ranges, |own, at| destination.write(own, &buffer.bytes(at)))
            },
        };
        match &self.passes[..] {
            [] => Ok(()),
            [only] => {
                let convert = |ranges: Indices<'_>, from: &[u8], to: &mut [u8]| {
                    let layouts = [&self.from, &self.to].map(|side| side.buffer_layout(ranges));
                    self.move_piece(
                        ranges,
                        from,
                        to,
                        layouts,
                        [self.from.element, self.to.element],
                        true,
                    )
                };
                run_pass(only, &self.lens, [read, write], convert, written)
            }
            _ => self.run_staged(read, write, &mut written),
        }
    }

    fn run_staged(
        &self,
        read: End<'_>,
        write: End<'_>,
        written: &mut dyn FnMut(Option<Ranges>) -> Result<()>,
    ) -> Result<()> {
        let [first, second] = [&self.passes[0], &self.passes[1]];
        let failed = || in_file(&self.temporary_folder);
        let file = tempfile::tempfile_in(&self.temporary_folder).map_err(failed())?;
        reserve(&file, self.bytes(self.staged)).map_err(failed())?;
        let size = self.staged.size();
        let all = whole(&self.lens);
        let position = |elements: usize| elements as u64 * size as u64;
        // Where a piece lies in the buffer of a box, on the side of the temporary file.
        let staged_layout = |piece: Indices<'_>, ranges: Indices<'_>| {
            dense(piece, self.to.order(), elements_before(piece, ranges))
        };
        let converts_first = self.staged == self.to.element;

        let stage = &mut |ranges: Indices<'_>, buffer: &mut BoxBuffer| {
            let bytes = buffer.bytes(0..volume(ranges) * size);
            write_all_at(&file, &bytes, position(elements_before(ranges, &all))).map_err(failed())
        };
        let scatter = |ranges: Indices<'_>, from: &[u8], to: &mut [u8]| {
            let layout = self.from.buffer_layout(ranges);
            pieces(ranges, &second.shape).try_for_each(|piece| {
                let layouts =
                    [part(layout.clone(), &piece, ranges)?, staged_layout(&piece, ranges)];
                self.move_piece(
                    &piece,
                    from,
                    to,
                    layouts,
                    [self.from.element, self.staged],
                    converts_first,
                )
            })
        };
        let ends =
            [End { work: read.work, ..read }, End { work: stage, needs_calling_thread: false }];
        run_pass(first, &self.lens, ends, scatter, &mut *written)?;

        let unstage = &mut |ranges: Indices<'_>, buffer: &mut BoxBuffer| {
            pieces(ranges, &first.shape).try_for_each(|piece| {
                let around = |(axis, &len): (usize, &usize)| {
                    let start = piece[axis].start / len * len;
                    start..self.lens[axis].min(start + len)
                };
                let home = Vec::from_iter(first.shape.iter().enumerate().map(around));
                let start = elements_before(&piece, ranges) * size;
                let bytes = &mut buffer.bytes(start..start + volume(&piece) * size);
                let before = elements_before(&home, &all) + elements_before(&piece, &home);
                read_exact_at(&file, bytes, position(before)).map_err(failed())
            })
        };
        let gather = |ranges: Indices<'_>, from: &[u8], to: &mut [u8]| {
            let layout = self.to.buffer_layout(ranges);
            pieces(ranges, &first.shape).try_for_each(|piece| {
                let layouts =
                    [staged_layout(&piece, ranges), part(layout.clone(), &piece, ranges)?];
                self.move_piece(
                    &piece,
                    from,
                    to,
                    layouts,
                    [self.staged, self.to.element],
                    !converts_first,
                )
            })
        };
        let ends =
            [End { work: unstage, needs_calling_thread: false }, End { work: write.work, ..write }];
        run_pass(second, &self.lens, ends, gather, written)
    }

    /// Moves the elements with some indices from one buffer to another, and converts them if asked.
    fn move_piece(
        &self,
        piece: Indices<'_>,
        src: &[u8],
        dst: &mut [u8],
        [from, to]: [Layout; 2],
        elements: [Element; 2],
        converts: bool,
    ) -> Result<()> {
        let [Element::Number(src_type, src_order), Element::Number(dst_type, dst_order)] = elements
        else {
            return Ok(copy_bytes(src, &from, dst, &to, elements[0].size()).map(drop)?);
        };
        let conversion = match converts {
            true => {
                self.conversion.for_view(&self.lens, |all| part(all, piece, &whole(&self.lens)))?
            }
            false => Conversion::plain(),
        };
        let src =
            DynView::from_bytes(src, from, src_type, Encoding::NATIVE.with_byte_order(src_order))?;
        let mut dst =
            DynViewMut::from_bytes(dst, to, dst_type, Encoding::NATIVE.with_byte_order(dst_order))?;
        let mut result = dst.convert_from(&src, &conversion);
        if let Err(Error::Copy(
            CopyError::ValueChanged { index, .. } | CopyError::InexactScaling { index, .. },
        )) = &mut result
        {
            let at = Vec::from_iter(
                piece.iter().zip(&*index).map(|(range, at)| range.start + at..range.start + at + 1),
            );
            *index = self.to.array_box(&at).into_iter().map(|range| range.start).collect();
        }
        result
    }
}
