"""Contiguous casts between every pair of real types, beside NumPy and PyTorch, on one thread."""

import itertools
import statistics
from functools import partial

import jax.numpy as jnp
import numpy as np
import restride
import torch
from timing import race

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
TYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]
SIZES = {"in cache": 1 << 15, "out of cache": 1 << 24}


def ratio(source: str, to: str, length: int) -> float:
    """restride's time over that of the faster of NumPy and PyTorch."""
    src = np.random.default_rng(0).integers(0, 100, length, np.uint8).astype(jnp.dtype(source))
    dst = np.zeros(length, jnp.dtype(to))
    ours, theirs = zip(
        *((t, torch.from_dlpack(t)) for t in map(restride.asarray, (dst, src))), strict=True
    )
    # NumPy itself has no bfloat16, so there restride is given tensors, as PyTorch is.
    operands = ours if "bfloat16" in (source, to) else (dst, src)
    restride.copyto(*operands, "unsafe")
    if not np.array_equal(dst, src.astype(dst.dtype)):
        raise SystemExit(f"restride is wrong from {source} to {to}")
    times = race(
        {
            "restride": partial(restride.copyto, *operands, "unsafe"),
            "NumPy": partial(np.copyto, dst, src, "unsafe"),
            "PyTorch": partial(theirs[0].copy_, theirs[1]),
        }
    )
    return times["restride"] / min(times["NumPy"], times["PyTorch"])


def main() -> None:
    restride.set_num_threads(1)
    torch.set_num_threads(1)
    print("\n## Casts: time over that of the faster of NumPy and PyTorch\n")
    print("| elements | mean | pairs over 1.2 | the worst |\n|---|--:|--:|---|")
    for name, length in SIZES.items():
        ratios = {pair: ratio(*pair, length) for pair in itertools.permutations(TYPES, 2)}
        worst = sorted(ratios, key=ratios.__getitem__, reverse=True)[:4]
        listed = ", ".join(f"{source} to {to} {ratios[source, to]:.2f}" for source, to in worst)
        over = sum(value > 1.2 for value in ratios.values())
        mean = statistics.geometric_mean(ratios.values())
        print(f"| {length}, {name} | {mean:.2f} | {over} of {len(ratios)} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
