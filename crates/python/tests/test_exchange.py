"""DLPack with the real frameworks."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
import weakref

import example_extension
import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
import restride
import torch
import tvm_ffi


@pytest.fixture(autouse=True)
def wide_types_in_jax():
    with jax.enable_x64(True):
        yield


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
TORCH = [*NUMPY, "bfloat16"] + [
    f"float8_{n}" for n in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
]
JAX = [*TORCH, "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]
FORWARD = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[1:, ::2],
    lambda x: x[:0],
    lambda x: x[1, 2, ...],
    lambda x: x[None, :, 1],
]


def address(tensor):
    return torch.from_dlpack(tensor).data_ptr()


def ones_and_zeros(dtype):
    bits = np.zeros((4, 6, jnp.dtype(dtype).itemsize), np.uint8)
    bits[..., 0] = np.arange(24).reshape(4, 6) % 5 == 0
    return bits.reshape(4, -1)


@pytest.mark.parametrize("dtype", NUMPY)
def test_numpy(dtype):
    for view in [*FORWARD, lambda x: x[::-1, ::-2]]:
        source = view(np.arange(24).reshape(4, 6).astype(dtype))
        for tensor in restride.from_dlpack(source), restride.asarray(memoryview(source)):
            assert (tensor.dtype, tensor.shape, tensor.tolist()) == (
                dtype,
                source.shape,
                source.tolist(),
            )
            for back in np.from_dlpack(tensor), np.asarray(tensor), tensor.numpy():
                assert back.dtype == source.dtype and np.shares_memory(back, source) == (
                    source.size > 0
                )
                tensor[...] = 0
                assert not source.any()
                back[...] = 1
                assert source.all()


@pytest.mark.parametrize("dtype", TORCH)
def test_torch(dtype):
    for view in [*FORWARD, lambda x: x[:1].expand(3, 6)]:
        bits = torch.from_numpy(ones_and_zeros(dtype))
        source = view(bits.view(getattr(torch, dtype)))
        tensor = restride.from_dlpack(source)
        back = torch.from_dlpack(tensor)
        assert (tensor.dtype, back.dtype, back.shape) == (dtype, source.dtype, source.shape)
        assert source.numel() == 0 or back.data_ptr() == source.data_ptr()
        assert (
            all(
                n < 2 or a == b
                for n, a, b in zip(source.shape, back.stride(), source.stride(), strict=True)
            )
            or not source.numel()
        )
        bits.zero_()
        assert not tensor.copy().reshape(-1).view("uint8").numpy().any()
    restride.from_dlpack(bits.view(getattr(torch, dtype))).view("uint8")[...] = 1
    assert bits.all()


@pytest.mark.parametrize("dtype", JAX)
def test_jax(dtype):
    expected = ones_and_zeros(dtype)
    source = jax.device_put(expected.view(jnp.dtype(dtype)), jax.devices("cpu")[0], may_alias=False)
    tensor = restride.from_dlpack(source)
    assert tensor.dtype == dtype
    assert tensor.numpy().ctypes.data == source.unsafe_buffer_pointer()
    with pytest.raises(ValueError, match="read-only"):
        tensor[0] = tensor[1]
    ours = tensor.copy()
    for view in ours, ours.T:
        back = jax.dlpack.from_dlpack(view)
        assert back.dtype == source.dtype and np.asarray(back).tobytes() == view.numpy().tobytes()
    assert jax.dlpack.from_dlpack(ours).unsafe_buffer_pointer() == ours.numpy().ctypes.data
    assert np.asarray(jax.dlpack.from_dlpack(tensor)).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", JAX)
def test_tvm_ffi(dtype):
    for view in FORWARD:
        source = view(restride.zeros((4, 6), dtype))
        theirs = tvm_ffi.from_dlpack(source)
        back = restride.from_dlpack(theirs)
        assert (tuple(theirs.shape), back.dtype) == (source.shape, dtype)
        assert source.size == 0 or back.numpy().ctypes.data == source.numpy().ctypes.data


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
def test_arrow(dtype):
    source = pa.array(np.arange(9).astype(dtype)).slice(2)
    tensor = restride.from_dlpack(source)
    assert tensor.numpy().ctypes.data == source.buffers()[1].address + 2 * np.dtype(dtype).itemsize
    del source
    assert (tensor.dtype, tensor.tolist()) == (dtype, list(range(2, 9)))
    assert not tensor.numpy().flags.writeable


def test_memory_outlives_its_producer_and_no_longer():
    source = np.arange(1 << 20)
    alive = weakref.ref(source)
    chain = torch.from_dlpack(restride.from_dlpack(source)[5:])
    del source
    gc.collect()
    assert alive() is not None and chain[-1] == (1 << 20) - 1
    holder = [restride.from_dlpack(chain)]
    del chain
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    assert alive() is None


def test_metadata_is_copied_on_import():
    source = torch.arange(6).reshape(2, 3)
    tensor = restride.from_dlpack(source)
    source.t_()
    assert tensor.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_producer_that_rejects_max_version():
    class Old:
        def __dlpack__(self, stream=None):
            return np.arange(3).__dlpack__()

    assert restride.from_dlpack(Old()).tolist() == [0, 1, 2]


def test_read_only_survives_views_and_exports():
    source = np.broadcast_to(np.arange(3), (2, 3))
    tensor = restride.from_dlpack(source)[0].T
    assert not np.from_dlpack(tensor).flags.writeable and memoryview(tensor).readonly
    with pytest.raises(BufferError):
        tensor.__dlpack__(copy=False)
    assert not np.shares_memory(restride.from_dlpack(tensor.__dlpack__()).numpy(), source)


def test_copy_true_is_row_major_aligned_and_flagged():
    reversed_ = restride.asarray(np.arange(6).reshape(2, 3))[::-1, ::-1]
    back = torch.from_dlpack(reversed_, copy=True)
    assert (
        back.is_contiguous() and back.data_ptr() % 64 == 0 and back.tolist() == reversed_.tolist()
    )
    capsule = reversed_.__dlpack__(max_version=(1, 0), copy=True)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    assert ctypes.c_uint64.from_address(get(capsule, b"dltensor_versioned") + 24).value == 2
    assert address(restride.from_dlpack(back, copy=True)) != back.data_ptr()


def test_refusals():
    tensor = restride.zeros(3)
    capsule = tensor.__dlpack__(max_version=(1, 4))
    restride.from_dlpack(capsule)
    complex_ = torch.tensor([1 + 2j])
    for call in [
        lambda: restride.from_dlpack(capsule),
        lambda: tensor.__dlpack__(dl_device=(2, 0)),
        lambda: tensor.__dlpack__(dl_device=(2, 0), copy=False),
        lambda: restride.from_dlpack(complex_.conj()),
        lambda: restride.from_dlpack(complex_.conj().imag),
        lambda: restride.from_dlpack(np.arange(3, dtype=">i4")),
    ]:
        with pytest.raises(BufferError):
            call()
    with pytest.raises(ValueError, match="stream"):
        tensor.__dlpack__(stream=1)


def test_unaligned_data_is_imported_without_a_copy():
    raw = np.arange(17, dtype=np.uint8)
    source = raw[1:].view(np.uint32)
    tensor = restride.from_dlpack(source)
    assert tensor.astype("int64").tolist() == source.tolist() and np.shares_memory(
        tensor.numpy(), raw
    )


def test_tensors_that_live_until_exit():
    script = """
import numpy, restride, sys, tvm_ffi
sys.kept = [restride.from_dlpack(numpy.ones(3)), restride.asarray(bytearray(3))]
sys.kept += [restride.zeros(3).numpy()]
sys.kept += [tvm_ffi.from_dlpack(sys.kept[0]), sys.kept[1].__dlpack__(), sys.kept]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_exchanges_leak_nothing():
    array, ours, theirs = np.ones(4), restride.zeros(4), torch.ones(4)
    frozen, swapped = restride.broadcast_to(array, (2, 4)), array.astype(">f8")

    def exchange(rounds):
        for _ in range(rounds):
            np.from_dlpack(restride.from_dlpack(array))
            restride.from_dlpack(theirs).__dlpack__()
            restride.asarray(memoryview(ours))
            restride.from_dlpack(ours.__dlpack__(copy=True))
            for fail in (
                lambda: frozen.__dlpack__(copy=False),
                lambda: restride.from_dlpack(swapped),
            ):
                try:
                    fail()
                except BufferError:
                    pass
        gc.collect()
        with open("/proc/self/statm") as statm:
            resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")
        return resident, [sys.getrefcount(x) for x in (array, ours, theirs, frozen, swapped)]

    before, after = exchange(1000), exchange(100_000)
    assert after[1] == before[1] and after[0] - before[0] < 2 << 20


@pytest.mark.parametrize("array", [np.array, torch.tensor, jnp.asarray])
def test_an_extension_gives_back_the_callers_kind_of_array(array):
    pixels = np.arange(24, dtype="u1").reshape(2, 4, 3)
    planes = example_extension.to_planes(array(pixels))
    assert type(planes) is type(array(pixels))
    assert np.array_equal(planes, pixels.transpose(2, 0, 1) * np.float32(1 / 255))
    assert example_extension.total(array(pixels.astype("f4"))) == 276


def test_an_extension_writes_out_in_place():
    pixels, out = np.full((2, 4, 3), 255, "u1"), torch.zeros(4, 2, 4)
    part, version = out[1:], out._version
    assert example_extension.to_planes(pixels, out=part) is part
    assert out.sum() == 24 and out._version > version
    with pytest.raises(ValueError, match="read-only"):
        example_extension.to_planes(pixels, out=jnp.zeros((3, 2, 4)))
    with pytest.raises(TypeError, match="float32"):
        example_extension.total(pixels)


def test_the_example_extension():
    image = torch.arange(24.0).reshape(2, 4, 3)
    planes = torch.from_dlpack(example_extension.channels_first(image))
    assert planes.data_ptr() == image.data_ptr() and planes.equal(image.permute(2, 0, 1))
    assert np.from_dlpack(example_extension.add(image, image)).tolist() == (2 * image).tolist()
    assert image[0, 0, 1] == 1
    with pytest.raises(TypeError, match="float32"):
        example_extension.add(image, np.ones(3))
