"""Safetensors files: mapped tensors in, and any arrays out."""

from collections import UserDict
from collections.abc import Mapping, MutableMapping
from os import PathLike
from typing import Any

from ._restride import Tensor, _load_file, _save_file

__all__ = ["load_file", "save_file"]


class _Partial(UserDict[str, Any]):
    """Tensors by name, where some are instead the reason that they cannot be opened."""

    def __getitem__(self, name: str) -> Any:
        found = self.data[name]
        if isinstance(found, _Refusal):
            raise TypeError(found)
        return found


class _Refusal(str):
    """Why a tensor cannot be opened."""


def load_file(path: str | PathLike[str]) -> MutableMapping[str, Tensor]:
    """Return a file's tensors by name. They are mapped and read-only, so nothing is read yet.

    The file may be replaced while they live, but reading a truncated one is a bus error.
    A tensor of a type that restride lacks has its key, and raises `TypeError` when it is asked for.
    """
    tensors, refusals = _load_file(path)
    if not refusals:
        return tensors
    return _Partial(tensors | {name: _Refusal(why) for name, why in refusals.items()})


def save_file(
    tensors: Mapping[str, object],
    path: str | PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write arrays of any kind, strides and device, one at a time. The file is whole or absent.

    Except on Windows, it may be the file that they are mapped from.
    """
    _save_file(list(tensors.items()), path, list((metadata or {}).items()))
