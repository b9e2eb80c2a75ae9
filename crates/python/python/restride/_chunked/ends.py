"""The arrays at the two ends of a chunked copy. Each is read and written by its own slicing."""

import os
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from .._movers.recipe import inverse
from .._movers.request import is_instance, is_list, map_leaves
from .._restride import Tensor, _result_type, asarray, copyto, empty
from .mapping import check_file, let_go, maps_again

Box = tuple[slice, ...]

# The libraries whose arrays can be sliced as NumPy's are, without reading the rest.
_SLICED = {"numpy", "torch", "jax", "jaxlib", "cupy", "dask", "xarray", "restride"}


def is_stored(x: object) -> bool:
    return (
        isinstance(x, np.memmap)
        or is_instance(x, "h5py", "Dataset")
        or is_instance(x, "zarr", "Array")
    )


def may_be_lazy(x: object) -> bool:
    """Whether its values may be computed as they are read, from sources that cannot be seen."""
    return type(x).__module__.startswith(("dask", "xarray"))


def with_plain_maps(x: Any, writes: bool = False) -> Any:
    """`x`, with each memory map in it checked, and seen as a plain array."""

    def plain(each: Any) -> Any:
        if not isinstance(each, np.memmap):
            return each
        if getattr(each, "_mmap", None) is not None:
            check_file(each, writes)
        return each.view(np.ndarray)

    return map_leaves(plain, x)


def end_of(x: Any, writes: bool = False) -> "End":
    if writes and is_list(x):
        raise TypeError(f"cannot write into a {type(x).__name__}")
    if is_list(x) and x and all(hasattr(item, "shape") for item in x):
        items = [end_of(item) for item in x]
        if len({(item.shape, item.dtype) for item in items}) == 1:
            return Stack(items)
    if isinstance(x, np.memmap) and getattr(x, "_mmap", None) is not None:
        return MemoryMap(x)
    if is_instance(x, "h5py", "Dataset"):
        return Dataset(x)
    if is_instance(x, "zarr", "Array"):
        return Zarr(x)
    is_sliced = any(base.__module__.partition(".")[0] in _SLICED for base in type(x).__mro__)
    return Memory(with_plain_maps(x) if is_sliced else asarray(x, copy=False if writes else None))


class End:
    """The engine reads `shape`, `strides`, `element`, `chunks` and `needs_calling_thread`."""

    chunks: tuple[int, ...] | None = None
    needs_calling_thread = False
    path: str | None = None
    """Of the file or folder that holds it."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.dtype: Any = array.dtype
        self.element = _element(self.dtype)
        steps = array.strides if isinstance(array, np.ndarray) else [0] * len(self.shape)
        self.order = sorted(range(len(steps)), key=lambda axis: -abs(steps[axis]))
        """Its axes as they are stored, slowest first."""
        self.piece_bytes = 0

    @property
    def strides(self) -> list[int]:
        stored = [self.shape[axis] for axis in self.order]
        return [prod(stored[place + 1 :]) for place in inverse(self.order)]

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        """Raise if it cannot be used so. A library is handed about `piece_bytes` at a time."""
        self.piece_bytes = max(piece_bytes, 1 << 20)

    def may_overlap(self, other: "End") -> bool:
        """Whether a write to `other` may change it."""
        return (
            self.path is not None
            and other.path is not None
            and os.path.samefile(self.path, other.path)
        )

    def read(self, box: Box, into: Any) -> None:
        raise NotImplementedError

    def write(self, box: Box, values: Any) -> None:
        raise NotImplementedError

    def read_bytes(self, bounds: list[tuple[int, int]], lent: Tensor) -> None:
        for box, part in self._pieces(bounds, self._as_array(bounds, lent)):
            self.read(box, part)

    def write_bytes(self, bounds: list[tuple[int, int]], lent: Tensor) -> None:
        for box, part in self._pieces(bounds, self._as_array(bounds, lent)):
            self.write(box, part)

    def _as_array(self, bounds: list[tuple[int, int]], lent: Tensor) -> Any:
        is_numpy = isinstance(self.dtype, np.dtype)
        flat = lent.numpy().view(self.dtype) if is_numpy else lent.view(self.dtype)
        lens = [bounds[axis][1] - bounds[axis][0] for axis in self.order]
        return flat.reshape(lens).transpose(inverse(self.order))

    def _cost(self, bounds: list[tuple[int, int]]) -> int:
        """The memory that the library may take for a box."""
        return 0

    def _pieces(self, bounds: list[tuple[int, int]], array: Any) -> Iterator[tuple[Box, Any]]:
        """Halve a box between its chunks until each piece is small."""
        for axis in self.order if self._cost(bounds) > self.piece_bytes else ():
            start, stop = bounds[axis]
            chunk = self.chunks[axis] if self.chunks else 1
            middle = (start // chunk + -(-stop // chunk)) // 2 * chunk
            if start < middle:
                for half in (start, middle), (middle, stop):
                    part = array[(slice(None),) * axis + (slice(half[0] - start, half[1] - start),)]
                    yield from self._pieces([*bounds[:axis], half, *bounds[axis + 1 :]], part)
                return
        yield tuple(slice(*ends) for ends in bounds), array


class Dataset(End):
    """An h5py dataset."""

    # The caller may hold h5py's lock, as it does inside `visititems`.
    needs_calling_thread = True

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.chunks = array.chunks
        self.path = _existing(array.file.filename)

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        if writes and self.array.file.mode == "r":
            raise ValueError(f"the destination is read-only: {self.array.file.filename}")
        if not writes and self.chunks and self.chunks[1:] == self.shape[1:]:
            # Of an unfiltered chunk that outgrows its cache, HDF5 reads only what is asked for.
            cache = self.array.id.get_access_plist().get_chunk_cache()[1]
            is_plain = self.array.id.get_create_plist().get_nfilters() == 0
            if is_plain and prod(self.chunks) * self.element[1] > cache:
                self.chunks = None

    def may_overlap(self, other: End) -> bool:
        if any(
            isinstance(end, Dataset) and (end.array.is_virtual or end.array.external)
            for end in (self, other)
        ):
            return not isinstance(other, Memory)
        return (
            bool(self.array == other.array)
            if isinstance(other, Dataset)
            else super().may_overlap(other)
        )

    def read(self, box: Box, into: Any) -> None:
        if into.flags.c_contiguous and into.ndim > 0:
            self.array.read_direct(into, box)
        else:
            into[...] = self.array[box]

    def write(self, box: Box, values: Any) -> None:
        self.array[box] = values


class Zarr(End):
    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.chunks = array.chunks
        root = getattr(array.store, "root", None) or getattr(array.store, "path", "")
        self.path = _existing(root and os.path.join(root, array.path))

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        super().prepare(piece_bytes, writes)
        if writes and self.array.read_only:
            raise ValueError(f"the destination is read-only: {self.array.store}")
        # A shard is written whole, but its chunks can be read one by one.
        self.chunks = writes and getattr(self.array, "shards", None) or self.chunks

    def may_overlap(self, other: End) -> bool:
        if not isinstance(other, Zarr) or self.path and other.path:
            return super().may_overlap(other)
        places = [f"{end.array.store}/{end.array.path}".rstrip("/") for end in (self, other)]
        return places[0] == places[1]

    def _cost(self, bounds: list[tuple[int, int]]) -> int:
        return self.element[1] * prod(stop - start for start, stop in bounds)

    def read(self, box: Box, into: Any) -> None:
        copyto(into, np.asarray(self.array[box], self.dtype))

    def write(self, box: Box, values: Any) -> None:
        self.array[box] = values


class Memory(End):
    """An array that the engine copies slices of: one in memory, or a lazy one."""

    # Whether PyTorch records gradients is a setting of the thread.
    needs_calling_thread = True

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        # Memory is read in cache lines, so a box should not be thinner than a few of those.
        innermost = max(256 // max(self.element[1], 1), 1)
        lines = tuple(innermost if axis == self.order[-1] else 1 for axis in range(len(self.shape)))
        own = getattr(array, "chunks", None)
        self.chunks = tuple(max(*lens, 1) for lens in own) if own else lines

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        if writes:
            corner = self.array[(*[slice(0, 0)] * len(self.shape), ...)]
            copyto(corner, corner)  # raises unless it can be written

    def may_overlap(self, other: End) -> bool:
        if isinstance(self.array, np.ndarray):
            return isinstance(other.array, np.ndarray) and np.may_share_memory(
                self.array, other.array
            )
        return may_be_lazy(self.array) or isinstance(other, MemoryMap)

    def read(self, box: Box, into: Any) -> None:
        copyto(into, self.array[(*box, ...)])

    def write(self, box: Box, values: Any) -> None:
        copyto(self.array[(*box, ...)], values)


class MemoryMap(End):
    """A `numpy.memmap`. Its pages are unmapped once they are used, to stay in the budget."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.path = _existing(array.filename)
        self._plain = array.view(np.ndarray)

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        super().prepare(piece_bytes, writes)
        if writes and not self.array.flags.writeable:
            raise ValueError(f"the destination is read-only: {self.array.filename}")
        check_file(self.array, writes)

    def may_overlap(self, other: End) -> bool:
        if isinstance(other, MemoryMap) and maps_again(self.array, other.array):
            return True
        if isinstance(other.array, np.ndarray):
            return np.may_share_memory(self.array, other.array)
        return isinstance(other, Memory) or super().may_overlap(other)

    def _cost(self, bounds: list[tuple[int, int]]) -> int:
        # The system may map all the pages between those that are touched.
        steps = zip(bounds, self._plain.strides, strict=True)
        return sum((stop - start - 1) * abs(stride) for (start, stop), stride in steps)

    def read(self, box: Box, into: Any) -> None:
        copyto(into, part := self._plain[(*box, ...)])
        let_go(self.array, part)

    def write(self, box: Box, values: Any) -> None:
        copyto(part := self._plain[(*box, ...)], values)
        let_go(self.array, part)


class Stack(End):
    """A list of arrays of one shape and type, which is a first axis."""

    def __init__(self, items: list[End]) -> None:
        super().__init__(items[0].array)
        self.array = self._items = items
        self.shape = (len(items), *self.shape)
        self.order = [0, *(axis + 1 for axis in self.order)]
        self.needs_calling_thread = any(item.needs_calling_thread for item in items)

    def prepare(self, piece_bytes: int, writes: bool) -> None:
        for item in self._items:
            item.prepare(piece_bytes, writes)
        self.chunks = self._items[0].chunks and (1, *self._items[0].chunks)

    def may_overlap(self, other: End) -> bool:
        return any(item.may_overlap(other) for item in self._items)

    def read(self, box: Box, into: Any) -> None:
        bounds = [(each.start, each.stop) for each in box[1:]]
        for place, item in enumerate(self._items[box[0]]):
            for piece, part in item._pieces(bounds, into[place, ...]):
                item.read(piece, part)


def _element(dtype: Any) -> tuple[str | None, int, bool]:
    """The engine's name of a type if it is a number, its size, and whether it is big-endian."""
    if not isinstance(dtype, np.dtype):
        name = _result_type([dtype])
        return name, empty(0, name).itemsize, False
    if dtype.hasobject:
        raise TypeError(
            f"an array of {dtype} holds Python objects, which cannot be copied in boxes"
        )
    try:
        return _result_type([dtype.newbyteorder("=")]), dtype.itemsize, dtype.byteorder == ">"
    except TypeError:
        return None, dtype.itemsize, False


def _existing(path: Any) -> str | None:
    return os.path.realpath(path) if path and os.path.exists(path) else None
