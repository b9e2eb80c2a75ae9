"""restride.copyto beside NumPy's on 800 random copies and casts, on one thread. Takes a seed."""

import math
import statistics
import sys
from functools import partial
from typing import Any

import numpy as np
import restride
from timing import race

RANDOM = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"]
# The end of each band of sizes.
BANDS = {"under 8 KiB": 8 << 10, "to 64 KiB": 64 << 10, "to 1 MiB": 1 << 20}
BANDS |= {"to 8 MiB": 8 << 20, "to 64 MiB": math.inf}
SLOWER = 1.15


def random_shape(elements: float) -> list[int]:
    weights = 0.2 + RANDOM.random(RANDOM.integers(1, 7))
    shape = [max(2, round(elements**share)) for share in weights[1:] / weights.sum()]
    return [int(n) for n in RANDOM.permutation([*shape, max(1, elements / math.prod(shape))])]


def arranged(shape: list[int], dtype: str, disorder: float) -> Any:
    """A view of this shape that is permuted, stepped, flipped or cropped, each by chance."""
    rank = len(shape)
    order = RANDOM.permutation(rank) if RANDOM.random() < disorder else np.arange(rank)
    steps, margins = np.ones(rank, int), np.zeros(rank, int)
    steps[RANDOM.integers(rank)] *= RANDOM.integers(2, 4) if RANDOM.random() < disorder / 2 else 1
    steps[RANDOM.integers(rank)] *= -1 if RANDOM.random() < disorder / 2 else 1
    margins[RANDOM.integers(rank)] = RANDOM.integers(1, 4) if RANDOM.random() < disorder / 2 else 0
    parent = np.empty([shape[axis] * abs(steps[axis]) + margins[axis] for axis in order], dtype)
    parent[...] = RANDOM.integers(0, 100, parent.shape, np.uint8)
    view = parent.transpose(np.argsort(order))[tuple(slice(margin, None) for margin in margins)]
    return view[tuple(slice(None, None, step) for step in steps)]


def random_case() -> tuple[Any, Any]:
    to = RANDOM.choice(TYPES)
    source = RANDOM.choice(TYPES) if RANDOM.random() < 0.5 else to
    size = max(np.dtype(to).itemsize, np.dtype(source).itemsize)
    shape = random_shape(2 ** RANDOM.uniform(10, 26) / size)
    repeated = RANDOM.integers(len(shape)) if RANDOM.random() < 0.15 else None
    src_shape = [1 if axis == repeated else n for axis, n in enumerate(shape)]
    return arranged(shape, to, 0.25), arranged(src_shape, source, 0.6)


def describe(array: Any) -> str:
    return f"{array.dtype} {[stride // array.itemsize for stride in array.strides]}"


def main() -> None:
    restride.set_num_threads(1)
    bands: dict[str, list[tuple[float, str]]] = {name: [] for name in BANDS}
    for _ in range(800):
        dst, src = random_case()
        case = f"{list(dst.shape)} | {describe(src)} | {describe(dst)}"
        restride.copyto(dst, src, "unsafe")
        if not (dst == src.astype(dst.dtype)).all():
            raise SystemExit(f"restride is wrong on {case}")
        times = race({m.__name__: partial(m.copyto, dst, src, "unsafe") for m in (restride, np)})
        size = dst.size * max(dst.itemsize, src.itemsize)
        band = next(name for name, end in BANDS.items() if size < end)
        bands[band].append((times["restride"] / times["numpy"], case))

    print("\n## Random copies and casts\n")
    print("| size | cases | over 15% slower | time over NumPy's | worst |\n|---|--:|--:|--:|--:|")
    for name, cases in bands.items():
        ratios = [ratio for ratio, _ in cases]
        slower = sum(ratio > SLOWER for ratio in ratios) / len(ratios)
        mean = statistics.geometric_mean(ratios)
        print(f"| {name} | {len(ratios)} | {slower:.0%} | {mean:.2f} | {max(ratios):.2f} |")
    print("\n| size | time over NumPy's | shape | source | destination |\n|---|--:|---|---|---|")
    for name, cases in bands.items():
        for ratio, case in sorted(cases, reverse=True)[:8]:
            if ratio > SLOWER:
                print(f"| {name} | {ratio:.2f} | {case} |")


if __name__ == "__main__":
    main()
