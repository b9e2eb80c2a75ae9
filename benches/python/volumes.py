"""Reverses the axes of a volume within a budget, beside the plain copies and the usual tools.

Each contestant is a process of its own. It takes the side of the cube and a folder with room for it
three times. The input is in the page cache, and every time includes the wait for the disk.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BUDGET = 256 << 20
PATTERN = "z y x -> x y z"
COLUMN = 32


def plane(side: int, z: int) -> np.ndarray:
    return (np.arange(side * side, dtype="f4") + z / 4).reshape(side, side)


def to_zarr(folder: Path, chunk_cache: int | None = None) -> tuple:
    """HDF5 in planes, and a new Zarr array in columns, each of which crosses all the planes."""
    import h5py
    import zarr

    source = h5py.File(folder / "in.h5", rdcc_nbytes=chunk_cache)["volume"]
    chunks = COLUMN, COLUMN, len(source)
    options = {"shape": source.shape, "chunks": chunks, "dtype": "f4", "compressors": None}
    return source, zarr.create_array(folder / "out.zarr", **options)


def to_npy(folder: Path) -> tuple:
    source = np.load(folder / "in.npy", "r")
    return source, np.lib.format.open_memmap(folder / "out.npy", "w+", "f4", source.shape)


def copy_bytes(folder: Path) -> Callable:
    return lambda: shutil.copyfile(folder / "in.npy", folder / "out.bytes")


def by_command(folder: Path) -> Callable:
    from restride._restride import _run_command

    words = ["restride", "rearrange", folder / "in.npy", folder / "out.npy", PATTERN]
    return lambda: _run_command([*map(str, words), f"--memory={BUDGET}"])


def by_restride(source: object, out: object) -> Callable:
    import restride

    return lambda: restride.rearrange(source, PATTERN, out=out, memory=BUDGET)


def by_numpy(source: np.ndarray, out: np.ndarray) -> Callable:
    return lambda: np.copyto(out, source.T)


def libraries_alone(source: Any, out: Any) -> Callable:
    """Reads every plane and writes every column, in large calls, and rearranges nothing."""
    side = len(source)
    planes = np.ones((16, side, side), "f4")
    columns = np.ones((COLUMN, side // 2 // COLUMN * COLUMN, side), "f4")

    def run() -> None:
        for z in range(0, side, 16):
            source.read_direct(planes[: side - z], np.s_[z : z + 16])
        for x in range(0, side, COLUMN):
            for y in range(0, side, columns.shape[1]):
                out[x : x + COLUMN, y : y + columns.shape[1]] = columns[: side - x, : side - y]

    return run


def by_dask(source: Any, out: Any) -> Callable:
    """Slabs of whole columns, each of which reads a part of every plane."""
    import dask.array as da

    side = len(source)
    lazy = da.from_array(source, (side, COLUMN, side), name=False)
    return lambda: da.store(lazy.T, out, lock=False, num_workers=2)


JOBS: dict[str, Callable[[Path], Callable]] = {
    "copying the file": copy_bytes,
    "`restride rearrange`": by_command,
    "restride, between memory maps": lambda folder: by_restride(*to_npy(folder)),
    "NumPy, between memory maps": lambda folder: by_numpy(*to_npy(folder)),
    "HDF5 and Zarr alone": lambda folder: libraries_alone(*to_zarr(folder)),
    "restride, HDF5 to Zarr": lambda folder: by_restride(*to_zarr(folder)),
    "dask, HDF5 to Zarr": lambda folder: by_dask(*to_zarr(folder)),
    "HDF5 and Zarr alone, no chunk cache": lambda folder: libraries_alone(*to_zarr(folder, 0)),
    "restride, HDF5 to Zarr, no chunk cache": lambda folder: by_restride(*to_zarr(folder, 0)),
    "dask, HDF5 to Zarr, no chunk cache": lambda folder: by_dask(*to_zarr(folder, 0)),
}


def counters() -> dict[str, int]:
    lines = "".join(
        Path(f"/proc/self/{name}").read_text() for name in ("status", "io")
    ).splitlines()
    pairs = (line.replace(":", " ").split()[:2] for line in lines)
    return {pair[0]: int(pair[1]) for pair in pairs if pair[1:] and pair[1].isdigit()}


def contestant(name: str, folder: Path) -> None:
    with (folder / ("in.h5" if "HDF5" in name else "in.npy")).open("rb") as file:
        while file.read(1 << 20):
            pass
    run = JOBS[name](folder)
    before, start = counters(), time.perf_counter()
    run()
    os.sync()
    seconds, after = time.perf_counter() - start, counters()
    traffic = [
        (after[key] - before[key]) / 2**30
        for key in ("rchar", "wchar", "read_bytes", "write_bytes")
    ]
    print(json.dumps([seconds, (after["VmHWM"] - before["VmRSS"]) / 1024, *traffic]))


def check_and_remove(folder: Path, side: int, checks: bool) -> None:
    import zarr

    for path in folder.glob("out.*"):
        if checks:
            result = zarr.open_array(path) if path.is_dir() else np.load(path, "r")
            for y in (0, side // 3, side - 1):
                expected = np.stack([plane(side, z)[y] for z in range(side)], 1)
                if not np.array_equal(result[:, y], expected):
                    raise SystemExit(f"{path.name} is wrong")
            del result
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    os.sync()


def main(side: int = 1024, parent: str = "target", only: str = "") -> None:
    import h5py

    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        volume = np.lib.format.open_memmap(folder / "in.npy", "w+", "f4", (side,) * 3)
        with h5py.File(folder / "in.h5", "w") as file:
            planes = file.create_dataset("volume", (side,) * 3, "f4", chunks=(1, side, side))
            for z in range(side):
                volume[z] = planes[z] = plane(side, z)
        del volume
        os.sync()
        print(f"\n## {side}³ float32, with a budget of 256 MiB\n")
        print("| job | s | peak MiB | GiB by calls: read | written | by the disk: read | written |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for job in (job for job in JOBS if re.search(only, job)):
            line = [sys.executable, __file__, "--contestant", job, name]
            printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
            seconds, peak, *traffic = json.loads(printed.splitlines()[-1])
            check_and_remove(folder, side, checks="alone" not in job and "copying" not in job)
            cells = " | ".join(f"{each:.1f}" for each in traffic)
            print(f"| {job} | {seconds:.1f} | {peak:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contestant"]:
        contestant(sys.argv[2], Path(sys.argv[3]))
    else:
        main(*(int(each) if each.isdigit() else each for each in sys.argv[1:]))
