"""What earlier releases stored opens whole. The README beside the files says how they were made."""

import json
import pickle
from pathlib import Path

import pytest
import restride
from restride.safetensors import load_file

STORED = Path(__file__).parents[2] / "files/tests/stored"
ELEMENTS = json.loads((STORED / "elements.json").read_text())
DEQUANTIZED = json.loads((STORED / "1f6566f/dequantized.json").read_text())
TYPES = {"f37a06e": ELEMENTS.keys() - {"float4_e2m1fn_x2"}, "1f6566f": ELEMENTS.keys()}
NOT_IN_SAFETENSORS = {"complex128", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"}


def values_of(tensor):
    """The numbers in a tensor. A complex or float4 element holds two."""
    if tensor.dtype == "float4_e2m1fn_x2":
        tensor = restride.dequantize(tensor, 1.0)
    elif tensor.dtype.startswith("complex"):
        tensor = tensor.view(f"float{tensor.itemsize * 4}")
    return tensor.ravel().tolist()


def check(tensors, types):
    assert tensors.keys() == {"scalar", "empty", *types}
    assert (tensors["scalar"].dtype, tensors["scalar"].tolist()) == ("int16", -7)
    assert (tensors["empty"].dtype, tensors["empty"].shape) == ("float32", (0, 3))
    for dtype in types:
        tensor = tensors[dtype]
        assert (tensor.dtype, tensor.shape) == (dtype, (2, 3))
        assert bytes(tensor.view("uint8").ravel().tolist()).hex() == ELEMENTS[dtype]["hex"]
        assert values_of(tensor) == ELEMENTS[dtype]["values"]


@pytest.mark.parametrize("protocol", range(2, 6))
@pytest.mark.parametrize("release", TYPES)
def test_pickle_version_1_opens(release, protocol):
    stored = (STORED / release / f"protocol{protocol}.pickle").read_bytes()
    check(pickle.loads(stored), TYPES[release])


@pytest.mark.parametrize("release", TYPES)
def test_safetensors_open(release):
    path = STORED / release / "types.safetensors"
    check(load_file(path), TYPES[release] - NOT_IN_SAFETENSORS)
    with restride.safetensors.open(path) as file:
        check(file, TYPES[release] - NOT_IN_SAFETENSORS)
        assert file.metadata == {"note": 'größe "1"'}


@pytest.mark.parametrize("name", DEQUANTIZED)
def test_quantised_values_keep_their_meaning(name):
    case = DEQUANTIZED[name]
    stored = load_file(STORED / "1f6566f/quantized.safetensors")
    values = stored[name].view(case["dtype"])
    back = restride.dequantize(values, stored[f"{name} scales"], block=case["block"])
    assert (back.shape, back.ravel().tolist()) == ((3, 6), case["values"])
