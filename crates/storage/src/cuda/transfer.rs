//! Bytes into, out of and between buffers.

use std::fmt;
use std::ops::Range;

use super::context::Context;
use super::staging::{STAGE, Stage};
use super::status::check;
use super::stream::Stream;
use super::{Buffer, CudaError, Device, Result, sys};

/// Up to this many bytes, the driver puts an upload in the stream itself, and needs no stage.
const INLINE: usize = 64 << 10;

/// Host memory for one transfer.
enum Memory {
    /// The driver has copied these by the time that it returns.
    Pageable(Vec<u8>),
    Pinned(Stage),
}

/// Bytes on their way to the host.
pub struct Download {
    context: &'static Context,
    memory: Memory,
    len: usize,
}

impl Download {
    fn new(context: &'static Context, len: usize, pinned: bool) -> Result<Self> {
        let _current = context.enter()?;
        let memory = match pinned {
            true => Memory::Pinned(context.stages.take()?),
            false => Memory::Pageable(vec![0; len]),
        };
        Ok(Self { context, memory, len })
    }

    fn bytes(&mut self) -> Result<&mut [u8]> {
        let _current = self.context.enter()?;
        match &mut self.memory {
            Memory::Pageable(bytes) => Ok(bytes),
            Memory::Pinned(stage) => Ok(&mut stage.bytes()?[..self.len]),
        }
    }

    fn travel(&mut self, stream: Stream, queue: impl FnOnce(*mut u8) -> Result<()>) -> Result<()> {
        match &mut self.memory {
            _ if self.len == 0 => Ok(()),
            Memory::Pageable(bytes) => queue(bytes.as_mut_ptr()),
            Memory::Pinned(stage) => stage.travel(stream, queue),
        }
    }

    /// The bytes, once they have arrived.
    ///
    /// # Errors
    /// If the device fails.
    pub fn wait(&mut self) -> Result<&[u8]> {
        Ok(self.bytes()?)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Memory::Pinned(stage) =
            std::mem::replace(&mut self.memory, Memory::Pageable(Vec::new()))
        {
            match self.context.enter() {
                Ok(_current) => self.context.stages.give_back(stage),
                Err(_) => std::mem::forget(stage),
            }
        }
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("len", &self.len).finish_non_exhaustive()
    }
}

impl Buffer {
    /// The address of `len` bytes at `offset`.
    fn address(&self, offset: usize, len: usize) -> Result<u64> {
        match offset.checked_add(len).is_some_and(|end| end <= self.len()) {
            true => Ok(self.as_ptr() + offset as u64),
            false => Err(CudaError::OutOfRange { offset, len, size: self.len() }),
        }
    }

    /// Copies bytes from the host.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn from_host(device: &Device, bytes: &[u8]) -> Result<Self> {
        Self::from_host_with(device, bytes.len(), |stage| {
            stage.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// A buffer of the `len` bytes that `pack` leaves in host memory. Up to 8 MiB of them are pinned,
    /// and travel after the call has returned.
    ///
    /// # Errors
    /// If the device has no room, or `pack` fails.
    pub fn from_host_with<E: From<CudaError>>(
        device: &Device,
        len: usize,
        pack: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        // SAFETY: the copy fills the buffer.
        let buffer = unsafe { Self::uninit(device, len) }?;
        let mut transit = Download::new(device.context, len, (INLINE + 1..=STAGE).contains(&len))?;
        pack(transit.bytes()?)?;
        device.in_order(&[&buffer], |stream| {
            // SAFETY: both sides have `len` bytes, and the host's stay until they have travelled.
            transit.travel(stream, |bytes| unsafe {
                let status =
                    sys::cuMemcpyHtoDAsync_v2(buffer.as_ptr(), bytes.cast(), len, stream.raw());
                check("cuMemcpyHtoDAsync", status)
            })
        })?;
        Ok(buffer)
    }

    /// Starts a range of bytes on their way to the host, after all queued work. Up to 8 MiB of them
    /// travel after the call has returned.
    ///
    /// # Errors
    /// If they are out of range, or the device fails.
    pub fn start_read(&self, range: Range<usize>) -> Result<Download> {
        let len = range.len();
        let from = self.address(range.start, len)?;
        let mut transit = Download::new(self.device().context, len, len <= STAGE)?;
        self.device().in_order(&[self], |stream| {
            stream.refuse_capture()?;
            // SAFETY: both sides have `len` bytes, and the host's stay until they have travelled.
            transit.travel(stream, |bytes| unsafe {
                let status = sys::cuMemcpyDtoHAsync_v2(bytes.cast(), from, len, stream.raw());
                check("cuMemcpyDtoHAsync", status)
            })?;
            if len > STAGE { stream.mark()?.wait() } else { Ok(()) }
        })?;
        Ok(transit)
    }

    /// Reads the bytes at `offset`, once all queued work is done.
    ///
    /// # Errors
    /// If they are out of range, or the device fails.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.address(offset, bytes.len())?;
        for (piece, start) in bytes.chunks_mut(STAGE).zip((offset..).step_by(STAGE)) {
            piece.copy_from_slice(self.start_read(start..start + piece.len())?.wait()?);
        }
        Ok(())
    }

    /// Queues a copy of a range of `src`, which is on the same device, to `offset`. The two may
    /// overlap.
    ///
    /// # Errors
    /// If either range is out of bounds, this buffer is read-only, or the device fails.
    pub fn copy_from(&self, offset: usize, src: &Self, range: Range<usize>) -> Result<()> {
        let len = range.len();
        let to = self.address(offset, len)?;
        let from = src.address(range.start, len)?;
        if !self.is_writable() {
            return Err(CudaError::ReadOnly);
        }
        if len == 0 {
            return Ok(());
        }
        if to.abs_diff(from) < len as u64 {
            // SAFETY: the first copy fills the temporary.
            let temporary = unsafe { Self::uninit(self.device(), len) }?;
            temporary.copy_from(0, src, range)?;
            return self.copy_from(offset, &temporary, 0..len);
        }
        // SAFETY: both ranges were checked, and they are apart.
        self.device().in_order(&[self, src], |stream| unsafe {
            check("cuMemcpyDtoDAsync", sys::cuMemcpyDtoDAsync_v2(to, from, len, stream.raw()))
        })
    }
}
