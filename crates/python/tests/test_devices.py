"""Tensors on OpenCL and CUDA. With no GPU, CUDA is the driver in `storage/tests/cuda_driver`."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import restride
import tvm_ffi


def needs(kind):
    return pytest.mark.skipif(f"{kind}:0" not in restride.devices(), reason=f"no {kind} device")


everywhere = pytest.mark.parametrize(
    "device", [pytest.param(kind, marks=needs(kind)) for kind in ("opencl", "cuda")]
)


def run(script, **variables):
    environment = {
        name: value for name, value in (os.environ | variables).items() if value is not None
    }
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, env=environment)


def host(tensor):
    return tensor.to("cpu").numpy()


@everywhere
def test_tensors_reach_numpy_by_a_copy(device):
    tensor = restride.asarray([[1, 2], [3, 4]]).to(device).T
    code = {"opencl": 4, "cuda": 2}[device]
    assert (tensor.device, tensor.__dlpack_device__()) == (f"{device}:0", (code, 0))
    assert np.from_dlpack(tensor, device="cpu").tolist() == [[1, 3], [2, 4]]
    restride.from_dlpack(tensor, device=device, copy=False).to(tensor.device)[0, 1] = 9
    assert tensor.tolist() == [[1, 9], [2, 4]]
    with pytest.raises(BufferError):
        np.from_dlpack(tensor, device="cpu", copy=False)
    with pytest.raises(MemoryError):
        restride.zeros(1 << 50, device=device)


@everywhere
def test_moves_agree_with_numpy(device):
    a = np.random.default_rng(0).integers(0, 255, (6, 50, 3), np.uint8)
    x, picks = restride.asarray(a, device=device), np.array([[[4, 0, 4]] * 50] * 2)
    planes = restride.empty((3, 6, 50), "float32", device=device)
    restride.copyto(planes, x[..., ::-1].transpose(2, 0, 1), scale=[1, 2, 4], bias=0.5, axis=0)
    assert np.array_equal(host(planes), (a[..., ::-1] * [1, 2, 4] + 0.5).transpose(2, 0, 1))
    for call in (
        lambda lib, t: lib.concatenate([t, t[::-1]], 1),
        lambda lib, t: lib.stack([t, a], -1),
        lambda lib, t: lib.take(t, [2, 0], 2),
        lambda lib, t: lib.take_along_axis(t, picks, 0),
        lambda lib, t: lib.pad(t, 2, "reflect"),
    ):
        result = call(restride, x)
        assert result.device == x.device and np.array_equal(host(result), call(np, a))
    converted = restride.asarray(a.T, "float16", device=device)
    assert converted.strides == (2, 6, 300) and np.array_equal(host(converted), a.T)


@everywhere
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_gets_errors_and_the_parent_goes_on(device):
    run(f"""
import os, restride
tensor = restride.full(4, 7).to("{device}")
if os.fork() == 0:
    try:
        tensor.tolist()
    except RuntimeError as error:
        del tensor
        os._exit("forked" not in str(error))
    os._exit(1)
assert os.wait()[1] == 0 and tensor[::-1].copy().tolist() == [7] * 4
""")


@needs("cuda")
def test_nvrtc_is_found_where_pip_puts_it():
    run("import restride; restride.zeros(1, device='cuda')", RESTRIDE_NVRTC=None)


@needs("cuda")
def test_without_a_device_only_asking_for_one_fails():
    script = """
import pytest, restride
assert "cuda:0" not in restride.devices()
with pytest.raises(RuntimeError, match="Install an NVIDIA GPU"):
    restride.zeros(1, device="cuda")
"""
    run(script, CUDA_VISIBLE_DEVICES="")


class Stream:
    """A stream that waits for no other, made through the driver that restride has loaded."""

    def __init__(self):
        maps = Path("/proc/self/maps").read_text().splitlines()
        self.driver = ctypes.CDLL(next(line.split()[-1] for line in maps if "/libcuda.so" in line))
        context, self.handle = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.handle), 1)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0

    def fill(self, array, value):
        start, size = ctypes.c_void_p(array.data_ptr()), ctypes.c_size_t(np.prod(array.shape))
        self.call("cuMemsetD8Async", start, value, size, self.handle)

    def read(self, array):
        out = np.empty(array.shape, np.uint8)
        ends = ctypes.c_void_p(out.ctypes.data), ctypes.c_void_p(array.data_ptr())
        self.call("cuMemcpyDtoHAsync_v2", *ends, ctypes.c_size_t(out.size), self.handle)
        self.call("cuStreamSynchronize", self.handle)
        return out.tolist()


@needs("cuda")
def test_work_follows_the_current_stream_of_the_exchange_api():
    stream = Stream()
    src, dst = (tvm_ffi.from_dlpack(restride.zeros((2, 2), "uint8", device="cuda")) for _ in "ab")
    theirs = tvm_ffi.core.DLTensorTestWrapper  # It offers the exchange API.
    kept = restride.from_dlpack(theirs(src))
    stream.call("cuCtxSynchronize")
    with tvm_ffi.use_raw_stream(src.device, stream.handle.value):
        stream.fill(src, 5)
        restride.copyto(theirs(dst), theirs(src), "unsafe", scale=2)
        assert stream.read(dst) == [[10, 10]] * 2
        stream.fill(src, 6)
        result = kept.T.copy()
        stream.fill(src, 7)
        assert stream.read(src) == [[7, 7]] * 2
    assert result.tolist() == [[6, 6]] * 2


@needs("cuda")
def test_work_follows_a_framework_that_names_its_stream_in_python(monkeypatch):
    stream = Stream()
    memory = tvm_ffi.from_dlpack(restride.zeros((2, 2), "uint8", device="cuda"))
    stream.call("cuCtxSynchronize")
    current = SimpleNamespace(ptr=stream.handle.value)
    monkeypatch.setitem(
        sys.modules, "cupy.cuda", SimpleNamespace(get_current_stream=lambda _: current)
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())

    class Array:
        __module__ = "cupy"

        def __dlpack__(self, **options):
            return memory.__dlpack__(**options)

    stream.fill(memory, 4)
    assert restride.from_dlpack(Array()).T.copy().tolist() == [[4, 4]] * 2
    # The temporary asks for the stream as it goes, while the error is in flight.
    with pytest.raises(IndexError):
        restride.from_dlpack(Array())[9]


@needs("cuda")
def test_an_export_is_ready_on_the_stream_that_is_named():
    stream = Stream()
    tensor = restride.full((2, 2), 3, "uint8", device="cuda")
    capsule = tensor.__dlpack__(stream=stream.handle.value, max_version=(1, 0))
    assert stream.read(tvm_ffi.from_dlpack(capsule)) == [[3, 3]] * 2
    for good in None, 1, 2, -1:
        assert restride.from_dlpack(tensor.__dlpack__(stream=good)).tolist() == [[3, 3]] * 2
    for bad in 0, -2, "default":
        with pytest.raises(ValueError, match="stream"):
            tensor.__dlpack__(stream=bad)
