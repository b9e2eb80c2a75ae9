"""A pattern as the steps that every array library has: reshape, permute, broadcast, reshape.

The engine reads the pattern. Lengths are worked out here, since a tracer's may be symbols.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from typing import Any, NamedTuple

from .._restride import _read_pattern
from .request import Lengths


class Recipe(NamedTuple):
    """An input's axes are split into *elementary* axes, which are reordered and then merged."""

    names: list[str]
    """The elementary axes: the input's, and then those that repeat."""
    lengths: list[Any]
    repeats: int
    """How many of those repeat."""
    order: list[int]
    """The elementary axes in the result's order."""
    shape: list[Any]
    """The result's."""
    splits: list[int]
    """How many elementary axes each of the input's is made of."""
    merges: list[int]
    """How many each of the result's is made of."""

    @property
    def split(self) -> list[Any]:
        """The input's shape in elementary axes, where each that repeats has the length 1."""
        return self.lengths[: len(self.lengths) - self.repeats] + [1] * self.repeats

    @property
    def unmerged(self) -> list[Any]:
        """The result's shape in elementary axes."""
        return [self.lengths[axis] for axis in self.order]

    def place_of(self, name: str) -> int:
        """Where a named axis stands in `unmerged`."""
        if not name.isidentifier() or name not in self.names:
            raise ValueError(f'axis="{name}" is not a name on the pattern\'s right side')
        return self.order.index(self.names.index(name))


def fit(pattern: str, shape: Sequence[Any], given: Lengths) -> Recipe:
    """Fit a pattern to the shape of an input."""
    names, splits, order, merges = _read_pattern(pattern, len(shape))
    for name, length in given.items():
        if name not in names:
            raise ValueError(f"a size is given for axis `{name}`, which the pattern lacks")
        if length < 0:
            raise ValueError(f"axis {name} cannot have the length {length}")
    lengths = []
    for axis, group in enumerate(groups(names, splits)):
        lengths += _divide(group, given, axis, shape[axis])
    repeated = names[len(lengths) :]
    lengths += [_count(name, given) for name in repeated]
    merged = [prod(group) for group in groups([lengths[axis] for axis in order], merges)]
    return Recipe(names, lengths, len(repeated), order, merged, splits, merges)


def inverse(order: Sequence[int]) -> list[int]:
    """The permutation that undoes `order`."""
    return sorted(range(len(order)), key=order.__getitem__)


def groups(items: list[Any], counts: list[int]) -> Iterator[list[Any]]:
    """Cut a list into pieces of these lengths."""
    rest = iter(items)
    return (list(islice(rest, count)) for count in counts)


def _divide(group: list[str], given: Lengths, axis: int, length: Any) -> list[Any]:
    """The lengths of the elementary axes that one of the input's is made of."""
    unknown = [name for name in group if name not in given]
    known = prod(given[name] for name in group if name in given)
    if len(unknown) > 1 or unknown and known == 0 == length:
        raise ValueError(f"the size of axis `{unknown[0]}` cannot be inferred: give it")
    fits = known != 0 and length % known == 0 if unknown else known == length
    if not fits:
        shown = " ".join(f"{name}={given[name]}" if name in given else name for name in group)
        raise ValueError(
            f"axis {axis} of the input has length {length}, which does not fit `({shown})`"
        )
    return [given[name] if name in given else length // known for name in group]


def _count(name: str, given: Lengths) -> Any:
    if name.isdigit():
        return int(name)
    if name not in given:
        raise ValueError(
            f"axis `{name}` is only on the right of the pattern: to repeat along it, give its size"
        )
    return given[name]
