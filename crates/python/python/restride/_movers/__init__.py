"""Who moves an array that is more than memory.

| the array | its mover |
|---|---|
| has a gradient | `gradient`: the engine, forwards and backwards |
| has a mask | `masked`: the engine, on the values and on the mask |
| has labels | `labelled`: xarray moves the labels, and another mover the values |
| is lazy | `lazy`: dask schedules its blocks, and the engine moves each |
| is traced, out of reach, or has units | `library`: the array's own library |

A module that imports a framework is loaded only once an array of that framework is seen.
"""

import sys
from collections.abc import Callable
from typing import Any

from .._restride import MoreThanMemoryError, _is_memory, _result_type
from .request import (
    Conversion,
    Engine,
    Keywords,
    Lengths,
    Mover,
    is_instance,
    leaves,
    sort_keywords,
)


def _is_torch(x: object) -> bool:
    return is_instance(x, "torch", "Tensor")


def _own_mover(array: Any) -> Mover | None:
    """The mover for an array's class, or None if the class has nothing but its values."""
    if _is_torch(array):
        from .gradient import Gradient

        return Gradient()
    if is_instance(array, "jax", "Array") or is_instance(array, "jax.core", "Tracer"):
        from .jax import Jax

        return Jax()
    if is_instance(array, "numpy.ma", "MaskedArray"):
        from .masked import Masked

        return Masked()
    if is_instance(array, "xarray", "DataArray") or is_instance(array, "xarray", "Variable"):
        from .labelled import Labelled

        return Labelled(_own_mover(array.data) or Engine())
    if is_instance(array, "dask.array", "Array"):
        from .lazy import Lazy

        return Lazy(array)
    if hasattr(array, "__array_function__") and not _is_memory(array):
        from .numpy import NumPyLike

        return NumPyLike(array)
    return None


def _mover(x: object) -> Mover:
    return next(filter(None, map(_own_mover, leaves(x))), Engine())


def can_move(x: object, out: Any) -> bool:
    """Whether there is a mover for `x`. Only PyTorch can record a write into an `out`."""
    # An integer is the length of an axis that is named `out`.
    if out is None or isinstance(out, int):
        return not isinstance(_mover(x), Engine)
    if not _is_torch(out) or out.requires_grad and out.is_leaf:
        return False
    return any(map(_is_torch, leaves(x)))


def _deliver(out: Any, conversion: Conversion, make: Callable[[Conversion], Any]) -> Any:
    if out is None:
        return make(conversion)
    dtype = _result_type([], conversion.dtype, out.dtype)
    casting = conversion.casting or ("unsafe" if conversion.is_explicit else "same_kind")
    result = make(conversion._replace(dtype=dtype, casting=casting))
    if result.shape != out.shape:
        raise ValueError(f"out has the shape {list(out.shape)}, not {list(result.shape)}")
    return out.copy_(result)


def _filled_out(items: Any, fill: Any) -> list[Any]:
    """The items, each padded at its ends to the largest by its own library."""
    full = [max(lens) for lens in zip(*(item.shape for item in items), strict=True)]

    def filled(item: Any) -> Any:
        widths = [(0, most - own) for most, own in zip(full, item.shape, strict=True)]
        if _is_torch(item):
            flat = [width for pair in reversed(widths) for width in pair]
            return sys.modules["torch"].nn.functional.pad(item, flat, value=fill)
        if hasattr(item, "__array_namespace__") and "jax" in item.__array_namespace__().__name__:
            return item.__array_namespace__().pad(item, widths, constant_values=fill)
        raise MoreThanMemoryError(
            f"pad= cannot fill out a {type(item).__name__}: pad each item first"
        )

    return [filled(item) for item in items]


def rearrange(
    x: object, pattern: str, lengths: Lengths, keywords: Keywords, pad: Any, out: Any
) -> Any:
    """Do as `restride.rearrange` says. A keyword that names an axis is that axis's length."""
    lengths, conversion, fill, out = sort_keywords(pattern, lengths, keywords, pad, out)
    if fill is not None and isinstance(x, (list, tuple)):
        x = _filled_out(x, fill)
    return _deliver(out, conversion, lambda how: _mover(x).rearrange(x, pattern, lengths, how))


def contiguous(x: object, order: str, keywords: Keywords) -> Any:
    """Do as `restride.contiguous` says."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    return _mover(x).contiguous(x, order, Conversion(*keywords))


def join(arrays: Any, stacks: bool, axis: int | None, out: Any, keywords: Keywords) -> Any:
    """Do as `restride.stack` says if `stacks`, and otherwise as `restride.concatenate` does."""
    mover = _mover(arrays)

    def joined(conversion: Conversion) -> Any:
        if conversion[1:6] == (None,) * 5:
            return mover.join(list(arrays), stacks, axis, conversion)
        whole = mover.join(list(arrays), stacks, axis, Conversion(casting="same_kind"))
        return mover.rearrange(whole, "... -> ...", {}, conversion)

    conversion = Conversion(*keywords)
    if conversion.casting is None and not conversion._replace(dtype=None).is_explicit:
        conversion = conversion._replace(casting="same_kind")
    return _deliver(out, conversion, joined)
