"""restride beside NumPy, PyTorch, OpenCV, JAX and tvm-ffi, on one thread. Takes a filter."""

import csv
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import restride
import torch
import tvm_ffi

Call = Callable[[], object]
FILTER = (sys.argv[1] if len(sys.argv) > 1 else "").split(",")
RANDOM = np.random.default_rng(0)


def seconds(call: Call) -> float:
    """The time of one call. Quick calls are warmed up and repeated for two milliseconds."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    first = timed(1)
    return first if first > 8e-3 else timed(int(2e-3 / timed(1)) + 1)


def race(calls: dict[str, Call]) -> dict[str, float]:
    """The median time of each call, run in turn. Very slow ones get fewer rounds."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(9):
        for name, call in calls.items():
            if len(times[name]) < 3 or times[name][0] < 0.05:
                times[name].append(seconds(call))
    return {name: statistics.median(values) for name, values in times.items()}


def aligned(shape: list[int], dtype: str) -> Any:
    array = restride.zeros(shape, dtype).numpy()
    array[...] = RANDOM.integers(0, 100, shape, np.uint8)
    return array


def as_torch(array: Any) -> torch.Tensor:
    return torch.from_dlpack(restride.asarray(array))


def opencv(name: str, parent: Any, out: Any) -> Call | None:
    """The OpenCV call that does a case, where there is one."""
    if name in ("hwc_to_chw_u8", "hwc_to_chw_f32"):
        return partial(cv2.split, parent, list(out))
    if name in ("points_to_columns", "stereo_split"):
        return partial(cv2.split, parent[None], [row[None] for row in out])
    calls: dict[str, Call] = {
        "columns_to_points": partial(cv2.merge, [row[None] for row in parent[:3]], out[None]),
        "chw_to_hwc_u8": partial(cv2.merge, list(parent[:3]), out),
        "bgr_to_rgb": partial(cv2.cvtColor, parent, cv2.COLOR_BGR2RGB, out),
        "rgba_to_rgb": partial(cv2.cvtColor, parent, cv2.COLOR_RGBA2RGB, out),
        "mirror_rgb": partial(cv2.flip, parent, 1, out),
        "rotate_rgb": partial(cv2.rotate, parent, cv2.ROTATE_90_CLOCKWISE, out),
        "halve_rgb": partial(cv2.resize, parent, out.shape[1::-1], out, 0, 0, cv2.INTER_NEAREST),
    }
    if parent.ndim == 2 and parent.dtype == out.dtype:
        return calls.get(name, partial(cv2.transpose, parent, out))
    return calls.get(name)


def workload(row: dict[str, str]) -> dict[str, float]:
    """Each contestant's share of the speed of memcpy."""
    shape, axes = ([int(n) for n in row[key].split(",")] for key in ("shape", "axes"))
    index = tuple(
        ... if item == "..." else slice(*(int(n) if n else None for n in item.split(":")))
        for item in row["index"].split(",")
    )
    parent = aligned(shape, row["src"])
    src = parent[index].transpose(axes)
    out, expected = aligned(list(src.shape), row["dst"]), src.astype(row["dst"], order="C")
    calls: dict[str, Call | None] = {
        "restride": partial(restride.copyto, out, src),
        "NumPy": partial(np.copyto, out, src, "unsafe"),
        "PyTorch": partial(as_torch(out).copy_, as_torch(src)) if min(src.strides) > 0 else None,
        "OpenCV": opencv(row["name"], parent, out),
    }
    runnable = {name: call for name, call in calls.items() if call}
    for name, call in runnable.items():
        out[...] = 0
        call()
        if out.tobytes() != expected.tobytes():
            raise SystemExit(f"{name} is wrong on {row['name']}")
    size = (src.nbytes + out.nbytes) // 2
    a, b = aligned([size], "uint8"), aligned([size], "uint8")
    times = race(
        {"memcpy": partial(ctypes.memmove, b.ctypes.data, a.ctypes.data, size), **runnable}
    )
    return {name: times["memcpy"] / times[name] for name in runnable}


def workloads() -> None:
    with (Path(__file__).parents[1] / "cases/workloads.tsv").open() as table:
        rows = [
            row
            for row in csv.DictReader(table, delimiter="\t")
            if any(part in row["name"] for part in FILTER)
        ]
    if not rows:
        return
    names, results = ["restride", "NumPy", "PyTorch", "OpenCV", "× best peer"], []
    print(f"\n## restride.copyto\n\n| case | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for row in rows:
        shares = workload(row)
        shares["× best peer"] = shares["restride"] / max(list(shares.values())[1:])
        results.append(shares)
        cells = (f"{shares[name]:.2f}" if name in shares else "–" for name in names)
        print(f"| {row['name']} | {' | '.join(cells)} |", flush=True)
    columns = ([shares[name] for shares in results if name in shares] for name in names)
    means = (f"{statistics.geometric_mean(column):.2f}" if column else "–" for column in columns)
    print(f"| **geometric mean** | {' | '.join(means)} |")


def jobs() -> Iterator[tuple[str, dict[str, Call]]]:
    """Calls that allocate their results, restride's first."""
    a = RANDOM.random((4096, 4096), np.float32)
    t, j = torch.from_numpy(a), jnp.asarray(a)
    yield (
        "ascontiguousarray",
        {
            "restride": lambda: restride.ascontiguousarray(a.T),
            "NumPy": lambda: np.ascontiguousarray(a.T),
            "PyTorch": lambda: t.T.contiguous(),
            "JAX": lambda: jax.block_until_ready(j.T),
        },
    )
    a, t = a[:2048], t[:2048]
    rows, along = RANDOM.integers(0, 2048, 2048), RANDOM.permuted(np.indices(a.shape)[1], axis=1)
    t_rows, t_along = torch.from_numpy(rows), torch.from_numpy(along)
    pad = torch.nn.functional.pad

    def put(module: Any) -> Any:
        module.put_along_axis(target, along, a, 1)
        return target

    target = a.copy()
    peers: dict[str, tuple[Callable[[Any], object], Call]] = {
        "concatenate": (lambda m: m.concatenate([a, a], 1), lambda: torch.cat([t, t], 1)),
        "stack": (lambda m: m.stack([a, a], -1), lambda: torch.stack([t, t], -1)),
        "take rows": (lambda m: m.take(a, rows, 0), lambda: t.index_select(0, t_rows)),
        "take columns": (lambda m: m.take(a, rows, 1), lambda: t.index_select(1, t_rows)),
        "take_along_axis": (lambda m: m.take_along_axis(a, along, 1), lambda: t.gather(1, t_along)),
        "put_along_axis": (put, lambda: torch.from_numpy(target).scatter_(1, t_along, t)),
        "pad constant": (lambda m: m.pad(a, 8), lambda: pad(t, [8] * 4)),
        "pad edge": (lambda m: m.pad(a, 8, "edge"), lambda: pad(t[None], [8] * 4, "replicate")[0]),
        "pad reflect": (
            lambda m: m.pad(a, 8, "reflect"),
            lambda: pad(t[None], [8] * 4, "reflect")[0],
        ),
    }
    for name, (call, theirs) in peers.items():
        yield (
            name,
            {"restride": partial(call, restride), "NumPy": partial(call, np), "PyTorch": theirs},
        )


def whole_calls() -> None:
    print("\n## Whole calls, in ms\n")
    print("| call | restride | NumPy | PyTorch | JAX |\n|---|--:|--:|--:|--:|")
    for name, calls in jobs():
        if any(part in name for part in FILTER):
            first, *others = (np.array(np.asarray(call())) for call in calls.values())
            if not all(np.array_equal(first, other) for other in others):
                raise SystemExit(f"the results of {name} differ")
            cells = [f"{value * 1e3:.1f}" for value in race(calls).values()]
            print(f"| {name} | {' | '.join([*cells, '–'][:4])} |", flush=True)


def imports() -> None:
    print("\n## from_dlpack, in ns\n\n| source | restride | tvm-ffi |\n|---|--:|--:|")
    for library, make in ("NumPy", np.zeros), ("PyTorch", torch.zeros):
        for size in 4, 1 << 24:
            source = make(size)
            times = race({m.__name__: partial(m.from_dlpack, source) for m in (restride, tvm_ffi)})
            cells = " | ".join(f"{value * 1e9:.0f}" for value in times.values())
            print(f"| {library}, {size} elements | {cells} |")


if __name__ == "__main__":
    restride.set_num_threads(1)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    workloads()
    whole_calls()
    if any(part in "from_dlpack" for part in FILTER):
        imports()
