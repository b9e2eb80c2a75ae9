"""Tensor layout changes at the speed of memcpy, with NumPy's names and arguments."""

from ._restride import (
    Tensor,
    __version__,
    asarray,
    ascontiguousarray,
    broadcast_to,
    concatenate,
    copyto,
    devices,
    empty,
    expand_dims,
    flip,
    from_dlpack,
    full,
    get_num_threads,
    moveaxis,
    pad,
    put_along_axis,
    set_num_threads,
    sliding_window_view,
    stack,
    take,
    take_along_axis,
    zeros,
)


class AxisError(ValueError, IndexError):
    """An axis is out of range. It has the same bases as NumPy's."""


__all__ = [
    "AxisError",
    "Tensor",
    "__version__",
    "asarray",
    "ascontiguousarray",
    "broadcast_to",
    "concatenate",
    "copyto",
    "devices",
    "empty",
    "expand_dims",
    "flip",
    "from_dlpack",
    "full",
    "get_num_threads",
    "moveaxis",
    "pad",
    "put_along_axis",
    "set_num_threads",
    "sliding_window_view",
    "stack",
    "take",
    "take_along_axis",
    "zeros",
]
