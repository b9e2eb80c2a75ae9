"""Joins, takes and pads convert as they move, and give what two steps would."""

import sys
from functools import partial

import jax
import numpy as np
import pytest
import restride
import torch

RANDOM = np.random.default_rng(0)
CONVERSIONS = {
    "cast": {"dtype": "float16"},
    "scale": {"dtype": "float32", "scale": 0.25, "bias": -3},
    "scale for each channel": {"dtype": "bfloat16", "scale": [1, 0.5, 3], "bias": [7, 8, 9]},
    "round": {"dtype": "int8", "scale": 0.7, "rounding": "truncate"},
    "saturate": {"dtype": "int8", "saturate": True},
}


def image(height, width=50):
    return RANDOM.integers(0, 256, (height, width, 3), np.uint8)


def same(ours, expected):
    ours, expected = np.asarray(ours), np.asarray(expected)
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    assert ours.tobytes() == expected.tobytes()


def moves(height):
    x, picks = image(height), RANDOM.integers(-height, height, (2, height))
    pixels = list(x.reshape(-1, 3))
    widths = [(2, 3), (4, 0), (0, 0)]
    yield lambda m, **how: m.concatenate([x, x[:3], x[::-1]], **how)
    yield lambda m, **how: m.stack([x[..., 2], x[..., 0].copy(), x[..., 1]], -1, **how)
    yield lambda m, **how: m.stack([x[..., i].copy() for i in range(3)], -1, **how)
    yield lambda m, **how: m.stack(pixels, **how)
    yield lambda m, **how: m.take(x, picks.astype("i2"), 0, **how)
    yield lambda m, **how: m.take(x, picks * 3, 1, mode="wrap", **how)
    yield lambda m, **how: m.take(x, [2, 0, 0], 2, **how)
    yield lambda m, **how: m.take(x.T, picks[..., None] * [1, 7, 150], **how)
    yield lambda m, **how: m.pad(x, widths, constant_values=114, **how)
    yield lambda m, **how: m.pad(x, widths, "reflect", **how)
    yield lambda m, **how: m.pad(x[..., :2], [(1, 1), (0, 0), (1, 0)], "edge", **how)


@pytest.mark.parametrize("height", [4, 300])
@pytest.mark.parametrize("how", CONVERSIONS.values(), ids=CONVERSIONS)
def test_a_move_converts_in_its_one_pass(how, height):
    for move in moves(height):
        expected = restride.contiguous(move(np), **how)
        same(move(restride, **how), expected)
        out = np.zeros(expected.shape[::-1], expected.dtype).T
        move(
            restride,
            out=out,
            **{key: value for key, value in how.items() if key != "dtype"},
            casting="unsafe",
        )
        same(out, expected)


def test_a_value_that_would_change_writes_nothing():
    parts, out = [np.ones(2, "i4")] * 2000 + [np.array([1, 300], "i4")], np.zeros((2001, 2), "u1")
    calls = [
        partial(restride.stack, parts),
        partial(restride.take, np.stack(parts), range(2001), 0),
        partial(restride.pad, np.stack(parts[1:]), [(1, 0), (0, 0)]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"2000, 1"):
            call(out=out, casting="same_value")
        assert not out.any()


def filled_out(items, value):
    full = np.max([item.shape for item in items], 0)
    widths = ([(0, most - own) for most, own in zip(full, x.shape, strict=True)] for x in items)
    return [np.pad(x, w, constant_values=value) for x, w in zip(items, widths, strict=True)]


@pytest.mark.parametrize(
    ("pattern", "lengths"),
    [
        ("b h w c -> b c h w", {}),
        ("b h w c -> h w c b", {}),
        ("(y x) h w c -> (y h) (x w) c", {"y": 2}),
        ("b (h p) w c -> b p h w c", {"p": 2}),
        ("b h (w p) c -> b p h w c", {"p": 3}),
        ("b h w c -> b h r w c", {"r": 2}),
    ],
)
def test_a_ragged_list_is_filled_out(pattern, lengths):
    items = [image(4, 9), image(6, 2), image(0, 3), image(2, 1)]
    for how in {}, {"dtype": "f4", "scale": [1, 2, 4], "bias": 1, "axis": "c"}:
        expected = restride.rearrange(filled_out(items, 114), pattern, **lengths, **how)
        same(restride.rearrange(items, pattern, pad=114, **lengths, **how), expected)


def test_ragged_lists_of_numbers_and_of_other_libraries():
    pad = partial(restride.rearrange, pad=-1)
    assert pad([[1, 2], [], [3]], "b t -> b t").tolist() == [[1, 2], [-1, -1], [3, -1]]
    assert pad([[1, 2], [], [3]], "b t -> b t").dtype == "int64"
    assert restride.rearrange(np.zeros(2), "a -> a pad", pad=3).shape == (2, 3)
    with pytest.raises(ValueError, match="item 1"):
        pad([np.zeros(2), np.zeros((2, 2))], "b t -> b t")

    items = [torch.ones(2, requires_grad=True), torch.ones(1, requires_grad=True)]
    batch = pad(items, "b t -> t b", scale=2)
    assert batch.tolist() == [[2, 2], [2, -2]]
    batch.sum().backward()
    assert [item.grad.tolist() for item in items] == [[2, 2], [2]]
    traced = jax.jit(lambda a, b: pad([a, b], "b t -> b t"))(np.ones(2, "f4"), np.ones(1, "f4"))
    assert traced.tolist() == [[1, 1], [1, -1]]


def test_a_scaled_join_carries_the_gradient():
    parts = [torch.ones(2, 3, requires_grad=True) for _ in range(2)]
    restride.concatenate(parts, scale=[1, 2, 4], bias=1).sum().backward()
    assert parts[1].grad.tolist() == [[1, 2, 4]] * 2


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", ">f4"])
def test_large_scales_of_any_type_and_layout(dtype):
    x, scales = RANDOM.random((2, 300, 200), np.float32) * 9
    scales = scales.astype(dtype)
    column = np.broadcast_to(scales[:, :1], x.shape)
    for scale in scales, np.asfortranarray(scales), scales[::-1, ::-1], column:
        expected = x * scale.astype("f4") + x[::-1]
        same(restride.contiguous(x, scale=scale, bias=x[::-1]), expected)
        out = x.copy()
        restride.copyto(out, x, scale=scale, bias=out[::-1])
        same(out, expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", ">i4", "u8", "i8"])
def test_many_indices_of_any_type(dtype):
    x, picks = RANDOM.random((100, 3)), RANDOM.integers(0, 100, 30_000).astype(dtype)
    for mode in "raise", "wrap", "clip":
        source = x if mode == "raise" else x[:70]
        expected = np.take(source, picks.astype("i8"), 0, mode=mode)
        same(restride.take(source, picks, 0, mode=mode), expected)
    put, expected = np.zeros(100), np.zeros(100)
    restride.put_along_axis(put, picks, np.arange(30_000.0), 0)
    expected[picks] = np.arange(30_000.0)
    same(put, expected)
    picks[-1] = 100
    with pytest.raises(IndexError, match="100"):
        restride.take(x, picks, 0)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_indices_count_from_either_end(dtype):
    x = RANDOM.random((2, 5000), np.float32)
    for picks in RANDOM.integers(-5000, 5000, 9000), np.arange(-4500, 0, 1), np.arange(4999, 0, -1):
        same(restride.take(x, picks.astype(dtype), 1), x.take(picks, 1))
        same(restride.take(x.T, picks.astype(dtype)[::2], 0), x.T.take(picks[::2], 0))
    with pytest.raises(IndexError, match="-5001"):
        restride.take(x, np.array([0, 7, -5001] * 3000, dtype), 1)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("rows", [300, 3000])
def test_many_rows_are_padded_with_their_borders(mode, rows):
    x = RANDOM.integers(0, 99, (rows, 200, 2)).astype("f4")
    options = {"constant_values": 7} if mode == "constant" else {}
    for widths in [(2, 1), (3, 4), (0, 0)], [(0, 0), (1, 0), (0, 2)], [(0, 1), (0, 0), (1, 1)]:
        expected = np.pad(x, widths, mode, **options)
        same(restride.pad(x, widths, mode, **options), expected)
        same(
            restride.pad(x, widths, mode, **options, dtype="f8", scale=3), expected * np.float64(3)
        )
    sides = [(1, 2), (3, 4), (5, 6)]
    same(restride.pad(x, 1, constant_values=sides), np.pad(x, 1, constant_values=sides))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
def test_counts_of_any_size_along_any_axis(dtype):
    x = RANDOM.integers(0, 99, (5, 3000)).astype(dtype)
    counts = RANDOM.choice([0, 1, 2, 3, 40, 200], 3000)
    same(restride.repeat(x, counts, 1), np.repeat(x, counts, 1))
    same(restride.repeat(x.T, counts, 0), np.repeat(x.T, counts, 0))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps freed blocks")
def test_freed_results_are_reused_and_never_shown():
    restride.release_memory()
    result = restride.contiguous(np.ones((4096, 4096), "u1").T)
    address = result.ctypes.data
    del result
    assert not restride.empty((4096, 4096), "u1").numpy().any()
    results = [restride.tile(np.uint8([2]), 4096 * 4096) for _ in range(2)]
    assert address in [each.ctypes.data for each in results]
    del results
    assert (restride.release_memory(), restride.release_memory()) == (32 << 20, 0)


def test_many_small_tensors_follow_the_same_rules():
    parts = [torch.full((1, 2, 2, 2), i).to(memory_format=torch.channels_last) for i in range(9)]
    assert restride.concatenate(parts).is_contiguous()
    assert restride.stack(parts, -1)[0, 0, 0, 0].tolist() == list(range(9))
    assert restride.stack([*parts, parts[0].float()]).dtype == torch.float64
    assert restride.stack([*parts, parts[0].numpy()]).shape[0] == 10
    with pytest.raises(ValueError, match="item 9"):
        restride.stack([*parts, parts[0][0]])


def test_a_ragged_list_of_many_small_tensors():
    items = [torch.rand(3, length).T for length in (4, 0, 9, 1, 2, 7, 7, 3, 5)]
    padded = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True, padding_value=-1)
    assert torch.equal(restride.rearrange(items, "b t c -> b t c", pad=-1), padded(items))
    wider = restride.rearrange([*items, torch.ones(2, 4)], "b t c -> b t c", pad=-1)
    assert torch.equal(wider[:9, :, :3], padded(items)) and wider[9, 1, 3] == 1
    assert restride.concatenate(items, dtype="float64").equal(torch.cat(items).double())
    empty = restride.concatenate([torch.empty(2**62, 0)] * 8, 1, dtype="float64")
    assert empty.shape == (2**62, 0)
    tracked = [*items[2:], *items[2:4], torch.ones(2, 3, requires_grad=True)]
    assert restride.concatenate(tracked, scale=2.0).requires_grad


def test_an_item_that_ends_inside_a_group_is_converted_like_the_others():
    def split(value, dtype, **how):
        items = [np.full(length, value, dtype) for length in (3, 4)]
        return restride.rearrange(items, "b (n p) -> b n p", p=2, pad=0, dtype="u1", **how)

    assert split(1.7, "f4", rounding="nearest").ravel().tolist() == [2, 2, 2, 0, 2, 2, 2, 2]
    assert split(300, "i4", saturate=True)[0].tolist() == [[255, 255], [255, 0]]
    assert split(300, "i4", scale=[0.5, 0.1], axis="p")[0].tolist() == [[150, 30], [150, 0]]
    with pytest.raises(ValueError, match="300"):
        split(300, "i4", casting="same_value")


def test_a_checked_pad_keeps_its_constant():
    how = {"constant_values": -1, "dtype": "int16", "casting": "same_value"}
    assert restride.pad(np.uint8([1, 2]), 1, **how).tolist() == [-1, 1, 2, -1]


@pytest.mark.parametrize(("mode", "expected"), [("wrap", [10, 12]), ("clip", [12, 12])])
def test_the_greatest_indices_stay_positive(mode, expected):
    x, picks = np.array([10, 11, 12]), np.uint64([2**64 - 1, 2**63])
    assert restride.take(x, picks, mode=mode).tolist() == expected
    assert restride.take(x, picks, mode=mode, out=x[:2]).tolist() == expected
