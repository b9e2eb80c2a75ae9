"""restride on an NVIDIA GPU, beside PyTorch, CuPy and XLA. Takes a filter.

A share is of the speed of a device-to-device copy of as many bytes. Every result is checked.
"""

import csv
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_ENABLE_X64="1")

import cupy
import jax
import restride
import torch
from timing import Call

FILTER = (sys.argv[1] if len(sys.argv) > 1 else "").split(",")
OURS, PEERS = ["CUDA", "OpenCL"], ["PyTorch", "CuPy", "XLA"]
# The first OpenCL device may well be the processor, so the GPU's must be named, as in "opencl:1".
OPENCL = os.environ.get("OPENCL_DEVICE")

# What queues the work, what waits for it, and what gives its result.
Contestant = tuple[Call, Call, Callable[[], torch.Tensor]]


def race(calls: dict[str, tuple[Call, Call]], count: int = 20) -> dict[str, float]:
    """The median time of each call, over five rounds in turn of `count` calls and one wait."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(5):
        for name, (call, wait) in calls.items():
            call(), wait()
            start = time.perf_counter()
            for _ in range(count):
                call()
            wait()
            times[name].append((time.perf_counter() - start) / count)
    return {name: statistics.median(values) for name, values in times.items()}


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return torch.equal(*(x.to("cuda").contiguous().view(torch.uint8) for x in (a, b)))


def workload(row: dict[str, str]) -> tuple[dict[str, float], float]:
    """Each contestant's share, and the time of restride's first call."""
    shape, axes = ([int(n) for n in row[key].split(",")] for key in ("shape", "axes"))
    index = tuple(
        ... if item == "..." else slice(*(int(n) if n else None for n in item.split(":")))
        for item in row["index"].split(",")
    )

    def view(array: Any) -> Any:
        return array[index].transpose(axes)

    source, target = (getattr(torch, row[key]) for key in ("src", "dst"))
    parent = torch.rand(shape, device="cuda").mul_(250).to(source)

    # CuPy has negative strides, and moves bfloat16 as integers.
    def bits(t: torch.Tensor) -> Any:
        return cupy.from_dlpack(t.view(torch.int16) if t.dtype == torch.bfloat16 else t)

    strided = view(bits(parent))
    expected = torch.from_dlpack(strided.copy()).view(source).to(target)
    out, wait = torch.empty_like(expected), torch.cuda.synchronize

    def into_out(call: Call) -> Contestant:
        return call, wait, lambda: out

    ours = partial(restride.copyto, out, view(restride.from_dlpack(parent)), "unsafe")
    contestants = {"CUDA": into_out(ours)}
    if OPENCL:
        there = view(restride.asarray(parent.cpu(), device=OPENCL))
        result = restride.empty(there.shape, row["dst"], device=OPENCL)
        call = partial(restride.copyto, result, there, "unsafe")
        contestants["OpenCL"] = (
            call,
            partial(result.item, 0),
            lambda: torch.from_dlpack(result.to("cpu")),
        )
    if min(strided.strides) >= 0:
        contestants["PyTorch"] = into_out(
            partial(out.copy_, torch.from_dlpack(strided).view(source))
        )
    if source == target or torch.bfloat16 not in (source, target):
        contestants["CuPy"] = into_out(partial(cupy.copyto, bits(out), strided, "unsafe"))
    jitted, array = jax.jit(lambda x: view(x).astype(row["dst"])), jax.numpy.from_dlpack(parent)
    last: list[Any] = [None]
    contestants["XLA"] = (
        lambda: last.__setitem__(0, jitted(array)),
        lambda: last[0].block_until_ready(),
        lambda: torch.from_dlpack(last[0]),
    )

    firsts = {}
    for name, (call, done, outcome) in contestants.items():
        out.view(torch.uint8).fill_(255), wait()
        start = time.perf_counter()
        call(), done()
        firsts[name] = time.perf_counter() - start
        assert same_bits(outcome(), expected), f"{name} is wrong on {row['name']}"
    size = (strided.nbytes + out.nbytes) // 2
    a, b = (torch.zeros(size, dtype=torch.uint8, device="cuda") for _ in range(2))
    calls = {name: contestant[:2] for name, contestant in contestants.items()}
    times = race({"floor": (partial(b.copy_, a), wait), **calls})
    shares = {name: times["floor"] / times[name] for name in contestants}
    return shares, max(firsts.get(name, 0) for name in OURS)


def workloads() -> None:
    names = OURS + PEERS
    print("| case |", " | ".join(names), "| CUDA × best peer | first call, s |")
    print("|---" + "|--:" * (len(names) + 2) + "|")
    columns: dict[str, list[float]] = {name: [] for name in names}
    with open(Path(__file__).parents[1] / "cases/gpu.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in (row for row in rows if any(part in row["name"] for part in FILTER)):
        shares, first = workload(row)
        for name, share in shares.items():
            columns[name].append(share)
        cells = (f"{shares[name]:.2f}" if name in shares else "–" for name in names)
        lead = shares["CUDA"] / max(shares.get(name, 0) for name in PEERS)
        print(f"| {row['name']} |", " | ".join(cells), f"| {lead:.2f} | {first:.2f} |", flush=True)
    means = (f"{statistics.geometric_mean(v):.2f}" if v else "–" for v in columns.values())
    print("| **geometric mean** |", " | ".join(means), "| | |")


def whole_calls() -> None:
    small, out = torch.rand(32, 48, device="cuda").T, torch.empty(48, 32, device="cuda")
    batch = torch.randint(0, 256, (16, 1080, 1920, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    planes = torch.empty(batch.shape, dtype=torch.float16, device="cuda")
    jobs = [
        ("a small call, µs", 1e6, 2000, out, small, [lambda: out.copy_(small)]),
        (
            "16 frames of 1080p from pageable memory to f16 planes, ms",
            1e3,
            3,
            planes,
            batch,
            [lambda: planes.copy_(batch), lambda: planes.copy_(batch.cuda())],
        ),
    ]
    print("\n| job | restride | PyTorch, its best way |\n|---|--:|--:|")
    for title, unit, count, dst, src, ways in jobs:
        ours = partial(restride.copyto, dst, src)
        ours()
        assert same_bits(dst, src.to(dst.dtype)), f"restride is wrong on {title}"
        calls = {str(i): (call, torch.cuda.synchronize) for i, call in enumerate([ours, *ways])}
        own, *theirs = race(calls, count).values()
        print(f"| {title} | {own * unit:.1f} | {min(theirs) * unit:.1f} |")


if __name__ == "__main__":
    print(f"## {torch.cuda.get_device_name()}\n")
    workloads()
    whole_calls()
