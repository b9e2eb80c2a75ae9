"""What a mover is asked to do, and the plainest mover."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._restride import _contiguous, _join, _rearrange

Lengths: TypeAlias = dict[str, Any]
"""The lengths of a pattern's axes: integers, or a tracer's symbols."""

Keywords: TypeAlias = tuple[Any, ...]
"""The fields of a `Conversion`, in order."""


class Conversion(NamedTuple):
    """The keywords that say what a copy does to each value."""

    dtype: Any = None
    scale: Any = None
    bias: Any = None
    axis: Any = None
    rounding: str | None = None
    saturate: bool | None = None
    casting: str | None = None

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.bias is not None

    @property
    def is_explicit(self) -> bool:
        """Whether the caller has shown that values may change."""
        return self.is_scaled or self.dtype is not None or bool(self.rounding or self.saturate)


class Mover(Protocol):
    """Whatever can do the functions of `restride._dispatch` for one kind of array."""

    def rearrange(self, x: Any, pattern: str, lengths: Lengths, how: Conversion) -> Any: ...

    def contiguous(self, x: Any, order: str, how: Conversion) -> Any: ...

    def join(self, arrays: list[Any], stacks: bool, axis: int | None, how: Conversion) -> Any: ...


class Engine:
    """The mover of memory."""

    def rearrange(self, x: Any, pattern: str, lengths: Lengths, how: Conversion) -> Any:
        return _rearrange(x, pattern, lengths, *how, None, None, None)

    def contiguous(self, x: Any, order: str, how: Conversion) -> Any:
        dtype, scale, bias, axis, rounding, saturate, _ = how
        return _contiguous(x, dtype, order, scale, bias, axis, rounding, saturate)

    def join(self, arrays: list[Any], stacks: bool, axis: int | None, how: Conversion) -> Any:
        casting = how.casting or "same_kind"
        return _join(arrays, stacks, axis, None, how.dtype, casting, None, None, None, None)


def sort_keywords(
    pattern: str, lengths: Lengths, keywords: Keywords, pad: Any, out: Any
) -> tuple[Lengths, Conversion, Any, Any]:
    """The arguments of `rearrange`, once each keyword that names an axis is that axis's length."""
    given = dict(zip(Conversion._fields, keywords, strict=True), pad=pad, out=out)
    for name in re.findall(r"\w+", pattern):
        if given.get(name) is not None:
            lengths = {**lengths, name: given.pop(name)}
    pad = given.pop("pad", None)
    out = given.pop("out", None)
    return lengths, Conversion(**given), pad, out


def is_instance(x: object, module: str, name: str) -> bool:
    """Whether `x` is of a library's class. It never imports the library."""
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], name))


def is_list(x: object) -> bool:
    return isinstance(x, list | tuple)


def leaves(x: Any) -> Iterator[Any]:
    """`x` itself, or the arrays and numbers in its nested lists."""
    if is_list(x):
        for item in x:
            yield from leaves(item)
    else:
        yield x


def map_leaves(function: Callable[[Any], Any], x: Any) -> Any:
    """Lists that are nested as those of `x` are, of the function's result for each leaf."""
    return [map_leaves(function, item) for item in x] if is_list(x) else function(x)
