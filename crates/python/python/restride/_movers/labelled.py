"""The mover of xarray's arrays, whose labels follow their axes."""

from typing import Any, NoReturn

from .._restride import MoreThanMemoryError
from .recipe import Recipe, fit, groups
from .request import Conversion, Lengths, Mover, is_list


class Labelled:
    def __init__(self, values: Mover) -> None:
        self._values = values

    def rearrange(self, x: Any, pattern: str, lengths: Lengths, how: Conversion) -> Any:
        if is_list(x):
            _refuse("a list")
        recipe = fit(pattern, x.shape, lengths)
        values = self._values.rearrange(x.data, pattern, lengths, how)
        dims, kept = _result_dims(x.dims, recipe)
        if len(kept) == len(dims) == x.ndim:
            return x.transpose(*dims).copy(deep=False, data=values)
        if not hasattr(x, "coords"):
            return type(x)(dims, values, attrs=x.attrs)
        # An axis that the pattern drops has one index, so its coordinates still apply, as scalars.
        x = x.isel({dim: 0 for dim, count in zip(x.dims, recipe.splits, strict=True) if count == 0})
        coords = x.drop_vars(
            [name for name, own in x.coords.items() if set(own.dims) - kept]
        ).coords
        if clashes := [dim for dim in dims if dim not in kept and dim in coords]:
            raise ValueError(f"a new axis would be called {clashes[0]!r}, as a coordinate is")
        return type(x)(values, coords, dims, x.name, x.attrs)

    def contiguous(self, x: Any, order: str, how: Conversion) -> Any:
        if is_list(x):
            _refuse("a list")
        return x.copy(deep=False, data=self._values.contiguous(x.data, order, how))

    def join(self, arrays: list[Any], stacks: bool, axis: int | None, how: Conversion) -> Any:
        _refuse("a join")


def _result_dims(dims: tuple[Any, ...], recipe: Recipe) -> tuple[list[Any], set[Any]]:
    """The names of the result's axes, and those of them that are the input's own.

    A new axis has the pattern's name for it, and a merged one those of its parts, joined by `_`.
    """
    parts = groups(list(range(len(recipe.names))), recipe.splits)
    whole = {group[0]: dim for dim, group in zip(dims, parts, strict=True) if len(group) == 1}

    def name_of(axis: int) -> str:
        return str(whole[axis]) if recipe.names[axis] == "..." else recipe.names[axis]

    result = []
    kept = set()
    for place, group in enumerate(groups(recipe.order, recipe.merges)):
        if len(group) == 1 and group[0] in whole:
            result.append(whole[group[0]])
            kept.add(whole[group[0]])
        else:
            named = [axis for axis in group if not recipe.names[axis].isdigit()]
            result.append("_".join(map(name_of, named)) or f"dim_{place}")
    if clashes := [dim for dim in result if result.count(dim) > 1]:
        raise ValueError(
            f"two axes would be called {clashes[0]!r}: use another name in the pattern"
        )
    return result, kept


def _refuse(what: str) -> NoReturn:
    raise MoreThanMemoryError(f"{what} would lose an xarray's labels: pass x.data")
