"""The pages and the file behind a `numpy.memmap`.

A page that the file lacks, or that a full disk cannot hold, would kill the process when it is
touched. So both are ruled out first.
"""

import errno
import mmap
import os
from typing import Any

import numpy as np

# Around a page that is touched, the system may map up to a huge page more.
_MAPPED_AROUND = 2 << 20


def _span(array: Any, part: Any) -> tuple[int, int]:
    """Where the bytes of a part of a memory map start and end, from the start of its mapping."""
    first = part.ctypes.data - np.frombuffer(array._mmap, np.uint8).ctypes.data
    reaches = [(size - 1) * stride for size, stride in zip(part.shape, part.strides, strict=True)]
    low = first + sum(reach for reach in reaches if reach < 0)
    return low, first + sum(reach for reach in reaches if reach > 0) + part.itemsize


def maps_again(one: Any, other: Any) -> bool:
    """Whether two memory maps may show one file at different addresses."""
    maps = [getattr(each, "_mmap", None) for each in (one, other)]
    if maps[0] is maps[1] or maps[0] is None or maps[1] is None:
        return False
    try:
        return os.path.samefile(one.filename or "", other.filename or "")
    except OSError:
        return True


def check_file(array: Any, writes: bool) -> None:
    """Raise if the file is shorter than the map, or has holes that the disk has no room to fill."""
    start = array.offset // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    size = array._mmap.size()
    # A device has no size.
    if size < start + len(array._mmap) and (
        size or not array.filename or os.path.isfile(array.filename)
    ):
        raise OSError(
            errno.EIO,
            f"The file has been cut to {size} of {start + len(array._mmap)} bytes",
            array.filename,
        )
    if writes and array.size and array.mode in ("r+", "w+") and hasattr(os, "posix_fallocate"):
        try:
            status = os.stat(array.filename or "")
            if status.st_size == size and status.st_blocks * 512 < size:
                low, high = _span(array, array)
                with open(array.filename, "r+b") as file:
                    os.posix_fallocate(file.fileno(), start + low, high - low)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(error.errno, error.strerror, array.filename) from None


def let_go(array: Any, part: Any) -> None:
    """Unmap the pages of a part. The file keeps what was written to them."""
    # A copy-on-write map would lose its changes.
    if array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        low, high = _span(array, part)
        low = max(low - _MAPPED_AROUND, 0) // mmap.PAGESIZE * mmap.PAGESIZE
        array._mmap.madvise(mmap.MADV_DONTNEED, low, high + _MAPPED_AROUND - low)
