"""The same calls on NumPy and on restride, on every device."""

import itertools
import random

import numpy as np
import pytest
import restride

DEVICES = restride.devices()[:2]
TYPES = [
    "bool",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


def outcome(call):
    try:
        return call()
    except (ValueError, IndexError, TypeError, OverflowError, MemoryError) as error:
        return error


def agree(call, array, tensor):
    """Runs call(module, x) on both sides, and returns the results unless both fail alike."""
    expected, actual = outcome(lambda: call(np, array)), outcome(lambda: call(restride, tensor))
    if isinstance(expected, Exception):
        kinds = tuple(
            k
            for k in (ValueError, IndexError, TypeError, OverflowError, MemoryError)
            if isinstance(expected, k)
        )
        assert isinstance(actual, kinds), (expected, actual)
        return array, tensor
    assert not isinstance(actual, Exception), actual
    expected = np.asarray(expected)
    np.testing.assert_array_equal(actual.to("cpu").numpy(), expected, strict=True)
    return expected, actual


def random_call(rng, shape):
    rank = len(shape)
    axis, other = rng.randint(-rank - 1, rank), rng.randint(-rank, max(rank - 1, 0))

    def bound():
        return rng.choice([None, None, rng.randint(-7, 7), 10**30])

    def item():
        return rng.choice(
            [
                rng.randint(-3, 3),
                None,
                ...,
                *[slice(bound(), bound(), rng.choice([1, -1, 2, -3]))] * 4,
            ]
        )

    key, order = (
        tuple(item() for _ in range(rng.randint(0, rank + 1))),
        rng.sample(range(rank), rank),
    )
    new_shape, layout, small = (
        rng.choice([(-1,), (2, -1), (-1, 3, 1), shape[::-1]]),
        rng.choice("CF"),
        rng.randint(0, 3),
    )
    dtype = rng.choice(["int16", "int32", "float64"])
    indices = np.array([rng.randint(-2, 2) for _ in range(6)]).reshape(rng.choice([(6,), (2, 3)]))
    along = np.array([rng.randint(-2, 1) for _ in range(3)]).reshape(
        [3 if i == other % max(rank, 1) else 1 for i in range(rank)] or 3
    )
    widths, mode = (
        [(rng.randint(0, 4), rng.randint(0, 2)) for _ in shape],
        rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"]),
    )
    calls = [
        lambda m, x: x[key],
        lambda m, x: x[key],
        lambda m, x: x.transpose(order),
        lambda m, x: x.T,
        lambda m, x: x.squeeze(),
        lambda m, x: x.reshape(new_shape, order=layout),
        lambda m, x: x.astype(dtype),
        lambda m, x: x.copy(layout),
        lambda m, x: m.expand_dims(x, axis),
        lambda m, x: m.broadcast_to(x, (2, *shape)),
        lambda m, x: m.stack([x, x], axis),
        lambda m, x: x.ravel(layout),
        lambda m, x: m.tile(x, (small, 2)),
        lambda m, x: m.repeat(x, small),
    ]
    if rank and 0 not in shape:
        windows = {np: np.lib.stride_tricks, restride: restride}
        calls += [
            lambda m, x: x.swapaxes(axis, other),
            lambda m, x: x.diagonal(small - 1, axis, other),
            lambda m, x: m.flip(x, axis),
            lambda m, x: m.moveaxis(x, axis, other),
            lambda m, x: windows[m].sliding_window_view(x, small, axis),
            lambda m, x: m.concatenate([x, m.flip(x)], axis if small else None),
            lambda m, x: m.take(
                x, indices, axis if small else None, mode=["raise", "raise", "wrap", "clip"][small]
            ),
            lambda m, x: m.take_along_axis(x, along, other),
            lambda m, x: m.pad(x, widths, mode),
            lambda m, x: m.roll(x, (small, -7), (axis, other) if small else None),
            lambda m, x: m.repeat(x, np.arange(shape[other]) % 3, other),
        ]
    return rng.choice(calls)


@pytest.mark.parametrize("device", DEVICES)
def test_random_chains(device):
    for seed in range(1500 if device == "cpu" else 60):
        rng = random.Random(seed)
        shape = [rng.randint(1, 5) for _ in range(rng.randint(0, 4))]
        array = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
        tensor = restride.asarray(array).to(device)
        for _ in range(6):
            if array.size < 20_000:
                array, tensor = agree(random_call(rng, array.shape), array, tensor)


@pytest.mark.parametrize("device", DEVICES)
def test_writes_go_through_views_and_read_their_source_first(device):
    def write(m, x):
        x[1:] = x[:-1]
        x.T[0] = [7, 8, 9]
        m.copyto(x, x[::-1, ::-1])
        m.put_along_axis(
            x, np.array([[0, 0, -1]]), x[:, 1:], 1
        ) if m is restride else m.put_along_axis(x, np.array([[0, 0, -1]]), x[:, 1:].copy(), 1)
        m.concatenate(
            [x[1:].copy() if m is np else x[1:], x[:1].copy() if m is np else x[:1]], out=x
        )
        return x

    array = np.arange(12).reshape(3, 4)
    agree(write, array.copy(), restride.asarray(array).to(device))


def test_casting_rules_and_promotion():
    for a, b in itertools.product(TYPES, TYPES):
        assert (
            restride.concatenate([np.ones(1, a), np.ones(1, b)]).dtype == np.result_type(a, b).name
        )
        for casting in "no", "safe", "same_kind":
            result = outcome(lambda: restride.copyto(np.ones(1, b), np.ones(1, a), casting))  # noqa: B023
            assert (result is None) == np.can_cast(a, b, casting)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.asarray([[1, 2.5], [True, 4]]),
        lambda m, x: m.asarray([x[0], x[1]], np.float32),
        lambda m, x: m.asarray([[1], [2, 3]]),
        lambda m, x: m.asarray([[], []]),
        lambda m, x: m.asarray(2**63),
        lambda m, x: m.asarray(300, "uint8"),
        lambda m, x: m.asarray(x.T, order="C", copy=False),
        lambda m, x: m.ascontiguousarray(x[0, 0], float),
        lambda m, x: m.full((2, 3), [1, 2, 3], order="F"),
        lambda m, x: m.zeros(-1),
        lambda m, x: m.zeros((2**62, 2**62)),
        lambda m, x: m.zeros(2**50),
        lambda m, x: m.zeros([1] * 65),
        lambda m, x: m.zeros(2, "no such type"),
        lambda m, x: m.broadcast_to(x[0, 0], 2**50).copy(),
        lambda m, x: m.copyto(m.broadcast_to(x, (2, 2, 3)), 0),
        lambda m, x: m.copyto(x, 1.5),
        lambda m, x: m.copyto(m.zeros(2, "uint8"), -1),
        lambda m, x: m.pad(x, 1, constant_values=((1, 2), (3, 4))),
        lambda m, x: m.pad(x, -1),
        lambda m, x: m.take(x, []),
        lambda m, x: m.concatenate([]),
        lambda m, x: m.asarray(x.item(-2)),
        lambda m, x: x.item(),
        lambda m, x: x.view("uint8")[:, 1:5].view("int16"),
        lambda m, x: x.T.view("uint8"),
        lambda m, x: x.T.reshape(6, copy=False),
        lambda m, x: x[::0],
        lambda m, x: x[1.0],
        lambda m, x: len(x[0, 0]),
    ],
)
def test_single_calls(call):
    array = np.arange(6).reshape(2, 3)
    agree(call, array, restride.asarray(array))


def test_scale_bias_and_the_checked_cast():
    frame = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    scale, planes = np.float32([0.1, 0.2, 0.3]), np.empty((3, 4, 5), np.float32)
    restride.copyto(planes, frame.transpose(2, 0, 1), scale=scale, bias=-1, axis=0)
    np.testing.assert_array_equal(planes.transpose(1, 2, 0), frame * scale - 1)
    turned = restride.asarray(frame).transpose(2, 0, 1)
    np.testing.assert_array_equal(turned.astype("float32", scale=scale, bias=-1, axis=0), planes)
    frame[1, 2, 0] = 200
    with pytest.raises(ValueError, match=r"200 at index \[0, 1, 2\]"):
        turned.astype("int8", casting="same_value")


def test_repr():
    assert (
        repr(restride.asarray([[1, 20], [3, 4]]))
        == "Tensor([[ 1 20]\n        [ 3  4]], shape=(2, 2), dtype=int64, device=cpu)"
    )


def test_lists_that_never_end():
    loop = []
    loop.append(loop)
    for bad in loop, range(2**60), itertools.count():
        assert isinstance(outcome(lambda: restride.asarray(bad)), Exception)  # noqa: B023
