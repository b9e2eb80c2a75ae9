"""Masks, units, labels and laziness are kept, or the call is refused."""

import astropy.units
import dask.array as da
import numpy as np
import pandas as pd
import pint
import pyarrow as pa
import pytest
import restride
import torch
import torch.distributed as dist
import xarray as xr
from restride import MoreThanMemoryError
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor, init_device_mesh

VALUES = np.array([[1.0, -99, 3], [4, 5, -99]])
PINT = pint.UnitRegistry()
UNITS = {"astropy": (astropy.units.km, astropy.units.m), "pint": (PINT.km, PINT.m)}


def transpose(x, **options):
    return restride.rearrange(x, "a b -> b a", **options)


def test_a_mask_moves_with_its_values():
    x = np.ma.masked_equal(VALUES, -99)
    assert transpose(x).tolist() == [[1, 4], [None, 5], [3, None]]
    assert transpose(x).fill_value == -99
    assert transpose(x, dtype="f4", scale=2).tolist() == [[2, 8], [None, 10], [6, None]]
    assert restride.repeat(x[0], "a -> (a 2)").tolist() == [1, 1, None, None, 3, 3]
    assert restride.contiguous(x.T).tolist() == x.T.tolist()
    assert restride.stack([VALUES[1], x[0]], 1).tolist() == [[4, 1], [5, None], [-99, 3]]
    assert transpose(np.ma.array(VALUES)).mask is np.ma.nomask


def test_a_converted_masked_array_has_a_mask_of_its_own():
    x = np.ma.masked_equal(VALUES, -99)
    restride.contiguous(x, "f4")[0, 0] = np.ma.masked
    assert x[0, 0] == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda x: restride.pad(x, 1),
        lambda x: restride.copyto(np.empty((2, 3)), x),
        lambda x: restride.copyto(x, VALUES),
        lambda x: restride.asarray([x, x]),
        lambda x: restride.quantize(x, "int8"),
        lambda x: transpose(x, out=np.empty((3, 2))),
        lambda x: restride.contiguous(VALUES, scale=x),
    ],
)
def test_a_call_that_would_drop_a_mask_or_units_is_refused(call):
    with pytest.raises(MoreThanMemoryError, match="filled"):
        call(np.ma.masked_equal(VALUES, -99))
    for kilometre, _ in UNITS.values():
        with pytest.raises(MoreThanMemoryError, match="units"):
            call(VALUES * kilometre)


@pytest.mark.parametrize(("kilometre", "metre"), UNITS.values(), ids=UNITS)
def test_units_are_kept_and_joins_convert_them(kilometre, metre):
    x = VALUES * kilometre
    assert (transpose(x) == VALUES.T * kilometre).all()
    assert (restride.contiguous(x.T, "f4", scale=2) == 2 * VALUES.T * kilometre).all()
    assert (restride.repeat(x[0], "a -> 2 a") == VALUES[[0, 0]] * kilometre).all()
    joined = restride.stack([x, 1000 * VALUES * metre])
    assert (joined[0] == x).all() and (joined[1] == x).all()
    with pytest.raises(MoreThanMemoryError, match="units"):
        restride.copyto(np.zeros((2, 3)) * metre, x)


def test_labels_follow_their_axes():
    x = xr.DataArray(VALUES, {"row": [7, 8]}, ["row", "column"], attrs={"source": "a"})
    xr.testing.assert_identical(transpose(x), x.T)
    assert transpose(x).data.flags.c_contiguous
    xr.testing.assert_identical(restride.contiguous(x, "f4"), x.astype("f4"))
    with pytest.raises(MoreThanMemoryError, match="x.data"):
        restride.stack([x, x])
    assert restride.asarray(x).tolist() == VALUES.tolist()


def test_a_lazy_array_stays_lazy():
    computed = []
    x = da.from_array(VALUES, 1).map_blocks(lambda a: computed.append(a) or a, meta=VALUES)
    result = restride.rearrange([x, x], "n a b -> b (n a)", dtype="uint8", scale=1.5)
    assert isinstance(result, da.Array) and not computed
    assert result.compute().tolist() == [[2, 6, 2, 6], [0, 8, 0, 8], [4, 0, 4, 0]]
    with pytest.raises(MoreThanMemoryError, match="compute"):
        restride.pad(x, 1)
    assert restride.asarray(x).tolist() == VALUES.tolist()
    with pytest.raises(MoreThanMemoryError, match="compute"):
        restride.asarray(da.ma.masked_equal(x, -99))


def test_subclasses_that_add_nothing_are_memory(tmp_path):
    mapped = np.memmap(tmp_path / "values", "f8", "w+", shape=(2, 3))
    mapped[:] = VALUES
    assert restride.pad(mapped, 0).tolist() == VALUES.tolist()
    frozen = torch.nn.Parameter(torch.from_numpy(VALUES), requires_grad=False)
    assert restride.pad(frozen, 0).tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, None], dtype="Int64"),
        pd.Series([1, np.nan]),
        pd.DataFrame({"a": [1, None]}),
        pa.array([1, None]),
        pa.chunked_array([[1], [None]]),
    ],
)
def test_a_missing_value_does_not_become_an_integer(column):
    out = np.zeros(np.shape(column), "i4")
    for call in (
        lambda: restride.contiguous(column, "i4"),
        lambda: restride.asarray(column, "i4"),
        lambda: restride.concatenate([column], dtype="i4", casting="unsafe"),
        lambda: restride.copyto(out, column, "unsafe"),
    ):
        with pytest.raises(ValueError, match=r"index \[1.* is missing"):
            call()
    assert np.isnan(restride.contiguous(column, "f4")[1])


def test_a_distributed_tensor_is_moved_by_pytorch():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        mesh = init_device_mesh("cpu", (1,))
        x = distribute_tensor(torch.from_numpy(VALUES), mesh, [Replicate()])[1:]
        result = transpose(x, dtype="float32", scale=2)
        assert isinstance(result, DTensor) and result.full_tensor().tolist() == [[8], [10], [-198]]
        with pytest.raises(MoreThanMemoryError, match="full_tensor"):
            restride.asarray(x)
    finally:
        dist.destroy_process_group()


def test_a_sparse_tensor_is_refused():
    with pytest.raises(MoreThanMemoryError):
        restride.asarray(torch.eye(2).to_sparse())


@pytest.mark.parametrize("size", [0, 30])
@pytest.mark.parametrize("call", [transpose, restride.asarray, lambda x: restride.copyto(x, 0)])
def test_a_tensor_that_has_lost_its_storage_is_an_error(call, size):
    x = torch.ones(4, 3)[1:]
    x.untyped_storage().resize_(size)
    with pytest.raises(BufferError, match="storage"):
        call(x)


@pytest.mark.parametrize("size", [0, 30])
@pytest.mark.parametrize("count", [4, 8])
@pytest.mark.parametrize("shrunk", [lambda: torch.ones(4, 3)[1:], lambda: torch.ones(3, 3).T])
def test_so_is_a_list_that_has_such_a_tensor(shrunk, count, size):
    items = [shrunk() for _ in range(count)]
    items[2].untyped_storage().resize_(size)
    for call in (
        restride.stack,
        restride.concatenate,
        lambda x: restride.rearrange(x, "a ... -> ... a"),
    ):
        with pytest.raises(BufferError, match="storage"):
            call(items)


def test_a_pending_conjugation_or_negation_is_resolved():
    z = torch.tensor([[1 + 2j, 3 - 4j]])
    assert restride.contiguous(z.mH).tolist() == [[1 - 2j], [3 + 4j]]
    assert transpose(z.conj().imag).tolist() == [[-2], [4]]
