"""The mover of dask's arrays. dask splits and merges axes, and the engine moves each block."""

from collections.abc import Sequence
from math import prod
from typing import Any

import dask.array
import numpy as np

from .._restride import _factors, _rearrange, _result_type, asarray
from .numpy import NumPyLike
from .recipe import Recipe, fit, groups
from .request import Conversion, Lengths

# Its functions have no annotations.
da: Any = dask.array


class Lazy(NumPyLike):
    def rearrange(self, x: Any, pattern: str, lengths: Lengths, how: Conversion) -> Any:
        x = self._stacked(x, self._first_own(x))
        if type(x._meta) is not np.ndarray:
            return super().rearrange(x, pattern, lengths, how)
        recipe = fit(pattern, x.shape, lengths)
        # A length that dask does not know yet can be permuted, but not reshaped.
        if recipe.repeats or set(recipe.splits) - {1}:
            x = self.broadcast(x.reshape(recipe.split), recipe.lengths)
        factors = [_unmerged(given, how.axis, recipe) for given in (how.scale, how.bias)]
        x = _blockwise(x, recipe.order, factors, how)
        return x.reshape(recipe.shape) if set(recipe.merges) - {1} else x

    def convert(self, x: Any, how: Conversion) -> Any:
        if type(getattr(x, "_meta", None)) is not np.ndarray:
            return super().convert(x, how)
        return self.rearrange(x, "... -> ...", {}, how)


def _unmerged(given: Any, axis: int | str | None, recipe: Recipe) -> Any:
    """A scale or a bias as a number, or as an array with the result's elementary axes."""
    factors = None if given is None else _factors(given)
    if factors is None or isinstance(factors, float):
        return factors
    values = asarray(factors).numpy()
    shape = recipe.unmerged if isinstance(axis, str) else recipe.shape
    if axis is not None:
        lens = [1] * len(shape)
        lens[recipe.place_of(axis) if isinstance(axis, str) else axis] = -1
        values = values.reshape(lens)
    np.broadcast_to(values, shape)  # raises unless they fit
    if isinstance(axis, str):
        return values
    lens = [1] * (len(shape) - values.ndim) + list(values.shape)
    pairs = zip(lens, groups(recipe.unmerged, recipe.merges), strict=True)
    return values.reshape(
        [size if own == prod(group) else 1 for own, group in pairs for size in group]
    )


def _blockwise(x: Any, order: Sequence[int], factors: list[Any], how: Conversion) -> Any:
    dtype = (
        _result_type([x.dtype], how.dtype, None, how.is_scaled, how.casting)
        if any(each is not None for each in how)
        else None
    )
    pattern = " ".join(
        [*(f"a{axis}" for axis in range(x.ndim)), "->", *(f"a{axis}" for axis in order)]
    )
    arguments: list[Any] = [x, range(x.ndim)]
    for values in factors:
        if isinstance(values, np.ndarray):
            chunks = [
                x.chunks[axis] if size > 1 else 1
                for axis, size in zip(order, values.shape, strict=True)
            ]
            arguments += [da.from_array(values, tuple(chunks)), order]
        else:
            arguments += [values, None]
    keywords = dtype, how.rounding, how.saturate, how.casting
    # An empty block finds what is wrong with the request now, and not on a worker.
    stand_ins = [None if values is None else 1.0 for values in factors]
    meta = move_block(np.empty(0, x.dtype), stand_ins[0], stand_ins[1], "a -> a", keywords)
    meta = np.empty([0] * x.ndim, meta.dtype)
    return da.blockwise(
        move_block,
        order,
        *arguments,
        meta=meta,
        align_arrays=False,
        pattern=pattern,
        keywords=keywords,
    )


def move_block(block: Any, scale: Any, bias: Any, pattern: str, keywords: tuple[Any, ...]) -> Any:
    """What a worker does with one block."""
    dtype, rounding, saturate, casting = keywords
    how = Conversion(dtype, scale, bias, None, rounding, saturate, casting)
    return _rearrange(np.asanyarray(block), pattern, {}, *how, None, None, None)
