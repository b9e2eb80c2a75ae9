"""`rearrange` and `copyto`, when a side lies on a disk or the caller gives a budget.

The engine hands such a call to this package, which describes its two `ends`. The engine then plans
the copy, and asks the ends to read and write boxes.
"""

import functools
import operator
import os
import tempfile
from math import prod
from typing import Any

import numpy as np

from .. import _restride as engine
from .._movers.recipe import fit
from .._movers.request import Conversion, Keywords, Lengths, is_list, map_leaves, sort_keywords
from .ends import Dataset, End, end_of, is_stored, may_be_lazy, with_plain_maps
from .mapping import maps_again

_default_budget = functools.cache(engine._default_budget)


def rearrange(
    x: Any, pattern: str, lengths: Lengths, keywords: Keywords, pad: Any, out: Any, budget: Any
) -> Any:
    """Do as `restride.rearrange` says."""
    lengths, how, pad, out = sort_keywords(pattern, lengths, keywords, pad, out)
    memory, progress = _checked(budget)
    if pad is not None and is_stored(out):
        result = np.empty(out.shape, out.dtype)
        engine._rearrange(_loaded(x), pattern, lengths, *how, pad, result, None)
        rearrange(result, "... -> ...", {}, Conversion(), None, out, budget)
        return out
    if pad is not None or _is_direct(x, out, memory, progress):
        result = engine._rearrange(
            _loaded(x), pattern, lengths, *how, pad, with_plain_maps(out, writes=True), None
        )
        return _finished(result if out is None else out, progress)

    source = end_of(x)
    shape = tuple(fit(pattern, source.shape, lengths).shape)
    target = None if out is None else end_of(out, writes=True)
    if target is not None and target.shape != shape:
        raise ValueError(f"out has the shape {list(target.shape)}, not {list(shape)}")
    casting = how.casting or (None if how.is_explicit else "same_kind")
    dtype = _result_type(source, target, how._replace(casting=casting))
    if out is None:
        out = np.empty(shape, dtype) if isinstance(dtype, np.dtype) else _empty(shape, dtype)
    _copy(source, target or end_of(out), pattern, lengths, how, memory, progress)
    return out


def copyto(dst: Any, src: Any, keywords: Keywords, budget: Any) -> None:
    """Do as `restride.copyto` says."""
    how = Conversion(*keywords)
    memory, progress = _checked(budget)
    if _is_direct(src, dst, memory, progress):
        _copyto(with_plain_maps(dst, writes=True), _loaded(src), how)
        _finished(dst, progress)
        return
    target = end_of(dst, writes=True)
    if isinstance(src, int | float | complex) and not how.is_explicit:
        # As in NumPy, a Python number takes the destination's type if it can.
        number, src = src, np.empty((), dst.dtype)
        _copyto(src, number, how)
    source = end_of(src)
    _result_type(source, target, how)
    _copy(source, target, *_broadcasting(source.shape, target.shape), how, memory, progress)


def _copyto(dst: Any, src: Any, how: Conversion) -> None:
    keywords: dict[str, Any] = dict(zip(how._fields[1:], how[1:], strict=True))
    engine.copyto(dst, src, **keywords)


def _checked(budget: Any) -> tuple[int | None, Any]:
    memory, progress = budget or (None, None)
    if progress is not None and not callable(progress):
        raise TypeError(
            f"progress must be a function of (bytes done, bytes in all), not {progress!r}"
        )
    if isinstance(memory, float) and memory.is_integer():
        memory = int(memory)
    if memory is not None and (not hasattr(memory, "__index__") or memory <= 0):
        raise ValueError(f"memory must be a positive number of bytes, not {memory!r}")
    return None if memory is None else operator.index(memory), progress


def _is_direct(x: Any, out: Any, memory: int | None, progress: Any) -> bool:
    """Whether to do the whole copy at once, which is quicker where it is possible."""
    sources = x if is_list(x) else [x]
    stored = [each for each in (*sources, out) if is_stored(each)]
    if is_stored(out) and any(map(may_be_lazy, sources)):
        return False
    if not all(isinstance(each, np.memmap) for each in stored):
        # Text of any length, and Python's objects, have no bytes to move.
        return not is_stored(out) and any(each.dtype.hasobject for each in stored)
    if memory is None and progress is None:
        return (
            not is_stored(out)
            or 2 * out.nbytes <= _default_budget()
            and not any(maps_again(each, out) for each in stored)
        )
    return not stored


def _loaded(x: Any) -> Any:
    """`x`, with whatever is stored in it as a plain array."""
    return map_leaves(
        lambda each: np.asarray(each) if is_stored(each) else each, with_plain_maps(x)
    )


def _finished(result: Any, progress: Any) -> Any:
    if progress is not None:
        progress(result.nbytes, result.nbytes)
    return result


def _empty(shape: tuple[int, ...], dtype: str) -> Any:
    """A NumPy array, if NumPy has the type."""
    tensor = engine.empty(shape, dtype)
    try:
        return tensor.numpy()
    except (TypeError, BufferError):
        return tensor


def _result_type(source: End, target: End | None, how: Conversion) -> Any:
    """The type of the result, once it is checked."""
    names = [end.element[0] for end in (source, target or source)]
    if None not in names:
        return engine._result_type(
            names[:1], how.dtype, target and names[1], how.is_scaled, how.casting
        )
    if how.is_explicit or target is not None and target.dtype != source.dtype:
        raise TypeError(f"cannot convert {source.dtype} to {target.dtype if target else how.dtype}")
    return source.dtype


def _broadcasting(source: tuple[int, ...], shape: tuple[int, ...]) -> tuple[str, Lengths]:
    """The pattern and lengths that broadcast one shape to another."""
    extra = len(source) - len(shape)
    pairs = list(zip(source[::-1], shape[::-1], strict=False))
    if prod(source[: max(extra, 0)]) != 1 or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"cannot broadcast the shape {list(source)} to {list(shape)}")
    names = [f"a{axis}" for axis in range(len(shape))]
    left = [
        name if own == wanted else "()"
        for name, (own, wanted) in zip(names[::-1], pairs, strict=False)
    ]
    pattern = " ".join(["()"] * extra + left[::-1] + ["->"] + names)
    return pattern, dict(zip(names, shape, strict=True))


def _copy(
    source: End,
    target: End,
    pattern: str,
    lengths: Lengths,
    how: Conversion,
    memory: int | None,
    progress: Any,
) -> None:
    memory = memory or _default_budget()
    # The libraries make copies of their own, so each is given a small piece at a time.
    source.prepare(memory // 16, writes=False)
    target.prepare(memory // 16, writes=True)
    folder = _temporary_folder(target, source)
    overlaps = source.may_overlap(target)
    engine._copy_boxes(
        (source, target), pattern, lengths, how[1:], (memory, progress), folder, overlaps
    )
    if isinstance(target, Dataset):
        target.array.flush()


def _temporary_folder(*ends: End) -> str:
    """Beside the data, since the system's own folder is often small, or in memory."""
    folders = [os.path.dirname(end.path) for end in ends if end.path and "TMPDIR" not in os.environ]
    return (
        next((each for each in folders if os.access(each, os.W_OK)), None) or tempfile.gettempdir()
    )
