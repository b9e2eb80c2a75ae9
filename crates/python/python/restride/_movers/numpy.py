"""NumPy's functions, for arrays that take them over, such as those with units."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._restride import empty
from .library import Library


class NumPyLike(Library):
    def __init__(self, example: object) -> None:
        self._class = type(example)
        self.xp = sys.modules["cupy"] if self._class.__module__.startswith("cupy") else np

    def owns(self, x: object) -> bool:
        return isinstance(x, self._class)

    def constant(self, values: Any, dtype: str, like: Any) -> Any:
        return self.xp.asarray(values, _numpy_type(dtype))

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(_numpy_type(dtype), copy=False)

    def broadcast(self, x: Any, shape: Sequence[Any]) -> Any:
        if isinstance(x, np.ndarray):
            return np.broadcast_to(x, shape, subok=True)
        return super().broadcast(x, shape)

    def concatenate(self, arrays: list[Any], stacks: bool, axis: int) -> Any:
        joined = super().concatenate(arrays, stacks, axis)
        if not self.owns(joined):
            name = self._class.__name__
            raise TypeError(f"a join would lose what {name} adds to an array: pass np.asarray(x)")
        return joined

    def lay_out(self, x: Any, order: str, copy: bool) -> Any:
        if not hasattr(x, "flags"):
            return x
        is_dense = x.flags.c_contiguous or x.flags.f_contiguous
        return x.astype(x.dtype, order=order, copy=copy or not is_dense)


def _numpy_type(dtype: str) -> Any:
    """NumPy's type of this name, which may be one of `ml_dtypes`."""
    return empty(0, dtype).numpy().dtype
