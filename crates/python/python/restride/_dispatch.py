"""The functions that take arrays which are more than memory.

Each calls the engine first. Where that refuses, `restride._movers` finds who can do the work.
"""

import re
from collections.abc import Callable, Sequence
from sys import modules
from typing import Any, Literal, SupportsIndex, TypeAlias

from ._restride import MoreThanMemoryError, _contiguous, _join, _rearrange, _repeat

_Rounding: TypeAlias = Literal["truncate", "nearest"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "same_value", "unsafe"]

# `torch.compile` reads these functions' bytecode, and cannot follow a call into the engine. It has
# loaded this module by then, and few other programs do.
_DYNAMO = "torch._dynamo"


def _is_compiled(x: object) -> bool:
    """Whether `torch.compile` is reading this call, and `x` is a tensor or a list of them."""
    torch = modules["torch"]
    if not torch.compiler.is_dynamo_compiling():
        return False
    while isinstance(x, (list, tuple)) and x:
        x = x[0]
    return isinstance(x, torch.Tensor)


def _budget(pattern: str, lengths: dict[str, Any], **given: Any) -> tuple[dict[str, Any], Any]:
    """The lengths and the budget. A keyword that names an axis is that axis's length."""
    names = [name for name in re.findall(r"\w+", pattern) if given.get(name) is not None]
    lengths = lengths | {name: given[name] for name in names}
    budget = [None if name in names else value for name, value in given.items()]
    return lengths, None if budget == [None, None] else tuple(budget)


def rearrange(
    x: object,
    pattern: str,
    /,
    *,
    dtype: object = None,
    scale: object = None,
    bias: object = None,
    axis: int | str | None = None,
    rounding: _Rounding = None,
    saturate: bool | None = None,
    casting: _Casting | None = None,
    pad: object = None,
    out: object = None,
    memory: SupportsIndex | None = None,
    progress: Callable[[int, int], object] | None = None,
    **lengths: SupportsIndex,
) -> Any:
    """Split, reorder, repeat and merge axes by an einops pattern, into a new contiguous array.

    A list of arrays is the first axis. `lengths` are those that the shape leaves open. The same
    pass stores `x * scale + bias` as `dtype`, where a list of factors runs along `axis`: a number,
    or a name on the pattern's right side. With `pad`, the items of a list may differ in shape, and
    each is filled out at its ends with that value.

    If `x` or `out` is an h5py dataset, a Zarr array or a memory map, the copy stays within `memory`
    bytes, and calls `progress` with the bytes done and the bytes in all.
    """
    budget = None
    if memory is not None or progress is not None:
        lengths, budget = _budget(pattern, lengths, memory=memory, progress=progress)
    if _DYNAMO in modules and _is_compiled(x):
        from ._movers import dynamo

        keywords = dtype, scale, bias, axis, rounding, saturate, casting
        return dynamo.rearrange(x, pattern, lengths, keywords, pad, out)
    try:
        return _rearrange(
            x,
            pattern,
            lengths,
            dtype,
            scale,
            bias,
            axis,
            rounding,
            saturate,
            casting,
            pad,
            out,
            budget,
        )
    except MoreThanMemoryError:
        from . import _movers

        if not _movers.can_move(x, out):
            raise
    keywords = dtype, scale, bias, axis, rounding, saturate, casting
    return _movers.rearrange(x, pattern, lengths, keywords, pad, out)


def contiguous(
    x: object,
    /,
    dtype: object = None,
    order: Literal["C", "F", "A", "K"] = "C",
    *,
    scale: object = None,
    bias: object = None,
    axis: int | None = None,
    rounding: _Rounding = None,
    saturate: bool | None = None,
) -> Any:
    """Return `x` contiguous in `order`, converted in the same pass as by `rearrange`.

    Nothing is copied if nothing need change.
    """
    if _DYNAMO in modules and _is_compiled(x):
        from ._movers import dynamo

        return dynamo.contiguous(x, order, (dtype, scale, bias, axis, rounding, saturate, None))
    try:
        return _contiguous(x, dtype, order, scale, bias, axis, rounding, saturate)
    except MoreThanMemoryError:
        from . import _movers

        if not _movers.can_move(x, None):
            raise
    return _movers.contiguous(x, order, (dtype, scale, bias, axis, rounding, saturate, None))


def concatenate(
    arrays: Sequence[object],
    /,
    axis: int | None = 0,
    out: object = None,
    *,
    dtype: object = None,
    scale: object = None,
    bias: object = None,
    rounding: _Rounding = None,
    saturate: bool | None = None,
    casting: _Casting | None = None,
) -> Any:
    """Join arrays along an existing axis, or end to end if `axis` is None.

    The same pass converts them, as in `rearrange`. Scales and biases broadcast to the result.
    """
    if _DYNAMO in modules and _is_compiled(arrays):
        from ._movers import dynamo

        keywords = dtype, scale, bias, None, rounding, saturate, casting
        return dynamo.join(arrays, False, axis, out, keywords)
    try:
        return _join(arrays, False, axis, out, dtype, casting, scale, bias, rounding, saturate)
    except MoreThanMemoryError:
        from . import _movers

        if not _movers.can_move(arrays, out):
            raise
    keywords = dtype, scale, bias, None, rounding, saturate, casting
    return _movers.join(arrays, False, axis, out, keywords)


def stack(
    arrays: Sequence[object],
    axis: int = 0,
    out: object = None,
    *,
    dtype: object = None,
    scale: object = None,
    bias: object = None,
    rounding: _Rounding = None,
    saturate: bool | None = None,
    casting: _Casting | None = None,
) -> Any:
    """Join arrays of one shape along a new axis, converting them as `concatenate` does."""
    if _DYNAMO in modules and _is_compiled(arrays):
        from ._movers import dynamo

        keywords = dtype, scale, bias, None, rounding, saturate, casting
        return dynamo.join(arrays, True, axis, out, keywords)
    try:
        return _join(arrays, True, axis, out, dtype, casting, scale, bias, rounding, saturate)
    except MoreThanMemoryError:
        from . import _movers

        if not _movers.can_move(arrays, out):
            raise
    keywords = dtype, scale, bias, None, rounding, saturate, casting
    return _movers.join(arrays, True, axis, out, keywords)


def repeat(a: object, repeats: object, axis: int | None = None, **lengths: Any) -> Any:
    """Repeat each element, as NumPy does. Given a pattern, as einops is, this is `rearrange`."""
    if isinstance(repeats, str):
        return rearrange(a, repeats, axis=axis, **lengths)
    if lengths:
        raise TypeError(f"repeat has no keyword {next(iter(lengths))!r}, unless it has a pattern")
    return _repeat(a, repeats, axis)
