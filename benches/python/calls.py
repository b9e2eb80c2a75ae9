"""What a call from Python costs, beside the call that it replaces, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import einops
import ml_dtypes
import numpy as np
import restride
import torch
import tvm_ffi
from timing import Call, race

RANDOM = np.random.default_rng(0)
MEAN, STD = np.float32([123.7, 116.3, 103.5]), np.float32([58.4, 57.1, 57.4])


def small_calls() -> Iterator[tuple[str, Call, str, Call]]:
    """A name, restride's call, and a rival with its own."""

    def beside_numpy(name: str, function: str, *arguments: object) -> tuple[str, Call, str, Call]:
        ours, theirs = (partial(getattr(m, function), *arguments) for m in (restride, np))
        return name, ours, "NumPy", theirs

    for dtype in map(np.dtype, ["f4", ml_dtypes.bfloat16, ">f4", "M8[s]", "i4,f4"]):
        dst, src = np.zeros((2, 1024 // dtype.itemsize), dtype)
        name = "records" if dtype.names else dtype
        yield beside_numpy(f"`copyto`, 1 KiB of {name}", "copyto", dst, src)
    for name, source in ("NumPy", np.zeros(4)), ("PyTorch", torch.zeros(4)):
        ours, theirs = (partial(m.from_dlpack, source) for m in (restride, tvm_ffi))
        yield f"`from_dlpack` of {name}", ours, "tvm-ffi", theirs
    parts = [row.copy() for row in RANDOM.random((500, 16), np.float32)]
    frames = [frame.copy() for frame in RANDOM.random((64, 64, 64), np.float32)]
    yield beside_numpy("`asarray`, 500 arrays of 64 B", "asarray", parts)
    yield beside_numpy("`asarray`, 64 arrays of 16 KiB", "asarray", frames)
    yield beside_numpy("`asarray`, 10,000 ints as i4", "asarray", list(range(10_000)), "i4")
    yield beside_numpy("`asarray`, 8,000 NumPy scalars", "asarray", list(np.ravel(parts)))
    yield beside_numpy("`full`, 1 KiB", "full", 256, 1.5, "f4")
    yield beside_numpy("`full`, 16 MiB", "full", 1 << 22, 1.5, "f4")
    yield beside_numpy("`empty`, 16 MiB", "empty", 1 << 22, "f4")
    yield beside_numpy("`concatenate`, 500 parts of 64 B", "concatenate", parts)
    yield beside_numpy("`stack`, 500 parts of 64 B", "stack", parts)

    scaled = partial(restride.copyto, np.zeros((3, 64), "f4"), np.zeros((3, 64), "u1"), axis=0)
    by_tensor, by_list = (partial(scaled, scale=s) for s in (torch.tensor(STD), STD.tolist()))
    yield "`scale=` a PyTorch tensor", by_tensor, "a list", by_list
    dst, native = np.zeros((4096, 4096), "f4"), RANDOM.random((4096, 4096), np.float32)
    ours, theirs = (partial(restride.copyto, dst, x.T) for x in (native.astype(">f4"), native))
    yield "transposing 64 MiB of >f4", ours, "native", theirs


def batch(frames: list[Any]) -> Any:
    return restride.rearrange(
        frames, "b h w c -> b c h w", dtype="float16", scale=1 / STD, bias=-MEAN / STD, axis=1
    )


def by_einops(frames: list[Any], own: Callable[[Any], Any]) -> Any:
    scale, bias = (own(each[:, None, None]) for each in (1 / STD, -MEAN / STD))
    wide = einops.rearrange(frames, "b h w c -> b c h w") * scale + bias
    if isinstance(wide, np.ndarray):
        return wide.astype("f2", order="C")
    return wide.to(torch.float16, memory_format=torch.contiguous_format)


def one_line() -> None:
    print("\n## Frames to a normalised batch, in ms\n")
    print("| frames | restride | einops | × faster |\n|---|--:|--:|--:|")
    for shape in (64, 224, 224, 3), (8, 1080, 1920, 3):
        for name, own in ("NumPy", np.asarray), ("PyTorch", torch.from_numpy):
            frames = [own(frame.copy()) for frame in RANDOM.integers(0, 256, shape, np.uint8)]
            calls = {"ours": partial(batch, frames), "theirs": partial(by_einops, frames, own)}
            if not np.array_equal(*(call() for call in calls.values())):
                raise SystemExit(f"the batches of {shape} differ")
            ours, theirs = (time * 1e3 for time in race(calls).values())
            size = f"{shape[0]} of {shape[1]} × {shape[2]}"
            print(f"| {size}, {name} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.1f} |")


def main() -> None:
    restride.set_num_threads(1)
    torch.set_num_threads(1)
    print("\n## Calls, in µs\n")
    print("| call | restride | rival | its time | ratio |\n|---|--:|---|--:|--:|")
    for name, call, rival, other in small_calls():
        ours, theirs = (time * 1e6 for time in race({"ours": call, rival: other}).values())
        print(f"| {name} | {ours:.2f} | {rival} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
    one_line()


if __name__ == "__main__":
    main()
