"""The three 4-bit formats beside the same recipes under `torch.compile`, on one thread."""

from collections.abc import Callable
from functools import partial

import numpy as np
import restride
import torch
from floor import race_with_floor
from torch import Tensor

ROWS, COLUMNS = 4096, 7168
FLOAT4, FLOAT8 = "float4_e2m1fn_x2", torch.float8_e4m3fn


def groups(weights: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The values in groups, and the greatest magnitude of each group."""
    values = weights.float().view(ROWS, -1, size)
    return values, values.abs().amax(-1, keepdim=True)


def packed(codes: Tensor) -> Tensor:
    codes = codes.to(torch.uint8).view(ROWS, -1, 2)
    return codes[..., 0] | codes[..., 1] << 4


def unpacked(pairs: Tensor, size: int) -> Tensor:
    return torch.stack([pairs & 15, pairs >> 4], -1).view(ROWS, -1, size).float()


def float4_codes(x: Tensor) -> Tensor:
    size = x.abs().clamp(max=6)
    steps = torch.minimum((2 * size).round(), size.round() + 2).minimum((size / 2).round() + 4)
    return steps + 8 * x.signbit()


def float4_values(codes: Tensor) -> Tensor:
    size = torch.where(codes < 8, codes, codes - 8)
    size = torch.maximum(size / 2, size - 2).maximum(2 * size - 8)
    return torch.where(codes < 8, size, -size)


def to_int4(weights: Tensor) -> tuple[Tensor, ...]:
    values, greatest = groups(weights, 32)
    scales = (greatest / 7.5).bfloat16()
    return packed((values / scales.float()).round().clamp(-8, 7) + 8), scales


def to_mxfp4(weights: Tensor) -> tuple[Tensor, ...]:
    values, greatest = groups(weights, 32)
    exponents = (greatest.view(torch.int32) >> 23) - 2
    scales = (exponents << 23).view(torch.float32)
    return packed(float4_codes(values / scales)), exponents.to(torch.uint8)


def to_nvfp4(weights: Tensor) -> tuple[Tensor, ...]:
    values, greatest = groups(weights, 16)
    shared = greatest.amax() / 6 / 448
    scales = (greatest / (6 * shared)).clamp(2**-6, 448).to(FLOAT8)
    return packed(float4_codes(values / (scales.float() * shared))), scales, shared


def from_int4(pairs: Tensor, scales: Tensor) -> Tensor:
    return ((unpacked(pairs, 32) - 8) * scales.float()).bfloat16()


def from_mxfp4(pairs: Tensor, exponents: Tensor) -> Tensor:
    scales = (exponents.int() << 23).view(torch.float32)
    return (float4_values(unpacked(pairs, 32)) * scales).bfloat16()


def from_nvfp4(pairs: Tensor, scales: Tensor, shared: Tensor) -> Tensor:
    return (float4_values(unpacked(pairs, 16)) * (scales.float() * shared)).bfloat16()


FORMATS: dict[str, tuple[Callable, Callable, str, dict]] = {
    "int4": (to_int4, from_int4, "int4", {"block": 32, "scale_dtype": "bfloat16"}),
    "mxfp4": (to_mxfp4, from_mxfp4, FLOAT4, {"block": 32, "scale_dtype": "float8_e8m0fnu"}),
    "nvfp4": (to_nvfp4, from_nvfp4, FLOAT4, {"block": 16, "scale_dtype": FLOAT8}),
}


def row(name: str, ours: Callable, theirs: Callable) -> None:
    results = (each[0] if isinstance(each, tuple) else each for each in (ours(), theirs()))
    a, b = (np.asarray(restride.asarray(each).view("u1")).ravel() for each in results)
    if not np.array_equal(a, b):
        raise SystemExit(f"{np.count_nonzero(a != b)} bytes of {name} differ")
    floor, times = race_with_floor(ROWS * COLUMNS * 5 // 4, {"ours": ours, "theirs": theirs})
    shares = (floor / times[each] for each in ("ours", "theirs"))
    print(
        "| {} | {:.2f} | {:.2f} | {:.1f} |".format(name, *shares, times["theirs"] / times["ours"])
    )


def main() -> None:
    restride.set_num_threads(1)
    torch.set_num_threads(1)
    # Otherwise the compiler drops the rounding of a scale that it goes on to use.
    compiled = partial(torch.compile, options={"emulate_precision_casts": True})
    weights = torch.randn(ROWS, COLUMNS, generator=torch.manual_seed(0)).bfloat16()
    print(f"\n## {ROWS} × {COLUMNS} bf16, as a share of the floor\n")
    print("| job | restride | `torch.compile` | × |\n|---|--:|--:|--:|")
    for name, (encode, decode, stored, keywords) in FORMATS.items():
        ours = partial(restride.quantize, weights, stored, global_scale=name == "nvfp4", **keywords)
        row(f"quantize {name}", ours, partial(compiled(encode), weights))
        values, scales, *shared = ours()
        keywords = {"block": keywords["block"], "global_scale": shared[0] if shared else None}
        back = partial(restride.dequantize, values, scales, "bfloat16", stored=stored, **keywords)
        row(f"dequantize {name}", back, partial(compiled(decode), *encode(weights)))


if __name__ == "__main__":
    main()
