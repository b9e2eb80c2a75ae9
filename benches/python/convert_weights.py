"""Runs the convert_weights example beside PyTorch, and compares every tensor bit for bit.

Takes the example's executable and a safetensors model of GPT-2's architecture.
"""

import fnmatch
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from safetensors.torch import load_file, save_file

PATTERN = "*.c_*.weight"


def with_torch(model: str, output: str) -> None:
    def convert(name: str, tensor: torch.Tensor) -> torch.Tensor:
        turned = tensor.T if tensor.ndim == 2 and fnmatch.fnmatchcase(name, PATTERN) else tensor
        return (turned.bfloat16() if tensor.is_floating_point() else turned).contiguous()

    save_file({name: convert(name, tensor) for name, tensor in load_file(model).items()}, output)


def main(example: str, model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        times: list[tuple[float, float]] = []
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run([example, model, f"{folder}/ours", "bfloat16", PATTERN], check=True)
            middle = time.perf_counter()
            with_torch(model, f"{folder}/theirs")
            times.append((middle - start, time.perf_counter() - middle))
        ours, theirs = load_file(f"{folder}/ours"), load_file(f"{folder}/theirs")
        for name in ours.keys() | theirs.keys():
            a, b = ours[name], theirs[name]
            if a.dtype != b.dtype or not a.view(torch.uint8).equal(b.view(torch.uint8)):
                raise SystemExit(f"{name} differs")
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    print(f"{len(ours)} tensors agree. restride: {medians[0]:.2f} s, PyTorch: {medians[1]:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
