"""Copies within a budget, of h5py, Zarr, memory maps and .npy files. Also dask and xarray."""

import os
import resource
import signal
import subprocess
import sys

import dask.array as da
import distributed
import einops
import h5py
import numpy as np
import pytest
import restride
import torch
import xarray as xr
import zarr

KINDS = ["h5py", "zarr", "memmap", "numpy"]
PATTERNS = [
    ("a b c -> c b a", {}),
    ("a b c -> b (c a)", {}),
    ("a (b p) c -> (p a) c b", {"p": 2}),
    ("a b c -> (c r) b a", {"r": 2}),
]
VOLUME = np.arange(24 * 20 * 16, dtype="f4").reshape(24, 20, 16)
REVERSE = "a b c -> c b a"


@pytest.fixture
def store(tmp_path):
    """A function that puts values in a new array of some kind, with random chunks or order."""
    rng = np.random.default_rng(0)
    names = (tmp_path / str(number) for number in range(1000))
    with h5py.File(tmp_path / "file.h5", "w") as file:

        def stored(kind, values):
            chunks = tuple(
                int(rng.integers(max(n // 3, 1), max(n // 2, 1) + 1)) for n in values.shape
            )
            order = "CF"[rng.integers(2)]
            if kind == "h5py":
                chunks = chunks if values.size > 1 and rng.integers(3) else None
                return file.create_dataset(next(names).name, data=values, chunks=chunks)
            if kind == "zarr":
                return zarr.create_array(next(names), data=values, chunks=chunks)
            if kind == "numpy":
                return values.copy(order)
            array = np.memmap(next(names), values.dtype, "w+", 12, values.shape, order)
            array[...] = values
            return array

        yield stored


@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("destination", KINDS)
def test_any_two_kinds_agree_with_einops(store, source, destination):
    rng = np.random.default_rng([KINDS.index(source), KINDS.index(destination)])
    for number, (pattern, lengths) in enumerate(PATTERNS):
        values = rng.integers(-99, 99, 2 * rng.integers(2, 7, 3)).astype(rng.choice([">i2", "<f4"]))
        expected = einops.repeat(values, pattern, **lengths).astype("f4")
        keywords = {}
        if number % 2:
            keywords = {"scale": np.arange(len(expected)), "bias": 0.5, "axis": 0}
            expected = (expected.T * keywords["scale"] + 0.5).T
        out = store(destination, np.zeros(expected.shape, rng.choice([">f8", "<f4"])))
        seen = []
        keywords |= {
            "memory": 4 * expected.size,
            "progress": lambda *pair, seen=seen: seen.append(pair),
        }
        assert (
            restride.rearrange(store(source, values), pattern, out=out, **keywords, **lengths)
            is out
        )
        assert np.array_equal(out[...], expected), pattern
        assert seen == sorted(seen) and seen[-1] == (out[...].nbytes,) * 2
        assert len(seen) > 3 or source == destination == "numpy"


@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_same_line_takes_any_other_side(store, kind):
    stored = store(kind, VOLUME)
    result = restride.rearrange(
        stored, "a b c -> (c b) a", scale=np.arange(20), axis="b", memory=20_000
    )
    assert type(result) is np.ndarray
    assert np.array_equal(result, (VOLUME.T * np.arange(20)[:, None]).reshape(-1, 24))
    pair = restride.rearrange([stored, stored], "n a b c -> a b c n", dtype="f2", memory=20_000)
    assert np.array_equal(pair, np.stack([VOLUME] * 2, -1).astype("f2"))
    tensor = torch.zeros(16, 20, 24, dtype=torch.bfloat16)
    restride.rearrange(stored, REVERSE, out=tensor, memory=20_000)
    assert torch.equal(tensor, torch.from_numpy(VOLUME.T).bfloat16())

    lazy = da.from_array(VOLUME, 8)
    for source in (
        7,
        [[1.0]] * 20,
        VOLUME[:1, ::-1],
        tensor.permute(2, 1, 0),
        lazy,
        xr.DataArray(lazy + 1),
    ):
        restride.copyto(stored, source, memory=20_000)
        expected = (
            source.float().numpy() if isinstance(source, torch.Tensor) else np.asarray(source)
        )
        assert np.array_equal(stored[...], np.broadcast_to(expected, VOLUME.shape))
    restride.copyto(stored, VOLUME)
    assert np.array_equal(stored[...], VOLUME)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_scalars_and_text_are_moved(store, kind):
    assert restride.rearrange(store(kind, np.array(3.0)), " -> a", a=2, memory=99).tolist() == [
        3,
        3,
    ]
    text = VOLUME[:4, :4, :4].astype("S7" if kind != "zarr" else "M8[s]")
    out = store(kind, np.zeros_like(text))
    restride.rearrange(store(kind, text), REVERSE, out=out, memory=400)
    assert np.array_equal(out[...], text.T)


def test_a_source_that_is_its_own_destination_is_right(store, tmp_path):
    cube = VOLUME[:16, :16].copy()
    for kind in KINDS[:3]:
        array = store(kind, cube)
        if kind == "zarr":
            again = zarr.open_array(array.store.root)
        elif kind == "memmap":
            again = np.memmap(array.filename, "f4", "r", 12, cube.shape, "CF"[array.flags.fortran])
        else:
            again = array.file[array.name]
        for source in array, again, da.from_array(array, 4, name=False):
            for memory in None, 8000:
                before = np.asarray(source).copy()
                restride.rearrange(source, REVERSE, out=array, memory=memory)
                assert np.array_equal(array[...], before.T), kind


def test_a_store_that_keeps_what_it_is_given_is_not_overwritten():
    out = zarr.create_array(
        {}, shape=(16, 20, 24), chunks=(1, 20, 24), dtype="f4", compressors=None
    )
    restride.rearrange(VOLUME, REVERSE, out=out, memory=8000)
    assert np.array_equal(out[...], VOLUME.T)


def test_the_caller_may_hold_the_lock_of_h5py(store):
    results = []
    file = store("h5py", VOLUME).file
    file.visititems(
        lambda _, each: results.append(restride.rearrange(each, REVERSE, memory=20_000))
    )
    assert np.array_equal(results[0], VOLUME.T)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_refusals_come_before_any_write(store, kind):
    source, out = store(kind, VOLUME), store(kind, np.zeros((16, 20, 24), "i2"))
    for error, words, pattern, keywords in [
        (ValueError, r"\[16, 20, 24\], not \[24, 20, 16\]", "a b c -> a b c", {}),
        (TypeError, "float32 to int16", REVERSE, {}),
        (ValueError, "budget of 3 bytes is too small", REVERSE, {"dtype": "i2", "memory": 3}),
        (ValueError, "positive number of bytes", REVERSE, {"memory": "1G"}),
        (ValueError, "scales", REVERSE, {"scale": [1, 2], "axis": 0}),
        (TypeError, "progress must be a function", REVERSE, {"progress": True}),
    ]:
        with pytest.raises(error, match=words):
            restride.rearrange(source, pattern, out=out, **keywords)
    assert not out[...].any()
    with pytest.raises(ValueError, match=r"index \[3, 2, 1\]"):
        source[1, 2, 3] = 0.5
        restride.rearrange(source, REVERSE, out=out, casting="same_value", memory=20_000)


def test_ctrl_c_stops_a_copy_and_leaves_no_temporary(store, tmp_path):
    source, out = store("zarr", VOLUME), store("h5py", np.zeros((16, 20, 24), "f4"))
    before = sorted(tmp_path.iterdir()), len(os.listdir("/proc/self/fd"))

    def interrupt(done, total):
        if done > 0:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        restride.rearrange(source, REVERSE, out=out, memory=12_000, progress=interrupt)
    assert (sorted(tmp_path.iterdir()), len(os.listdir("/proc/self/fd"))) == before
    assert np.all((out[...] == 0) | (out[...] == VOLUME.T)) and not np.array_equal(
        out[...], VOLUME.T
    )


def test_memory_maps_are_checked_and_keep_private_changes(store):
    array = store("memmap", VOLUME)
    private = np.memmap(array.filename, "f4", "c", 12, VOLUME.shape)
    restride.copyto(private, VOLUME + 1, memory=8000)
    assert np.array_equal(
        restride.rearrange(private[::-2], REVERSE, memory=8000), VOLUME[::-2].T + 1
    )
    assert np.array_equal(array, VOLUME)
    os.truncate(array.filename, 100)
    for memory in None, 8000:
        with pytest.raises(OSError, match="cut to 100 of 30732 bytes"):
            restride.rearrange(array, REVERSE, memory=memory)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_padding_and_odd_destinations_follow_the_usual_rules(store, kind):
    ragged = [np.array([300.5, 2]), np.array([7.0])]
    out = store(kind, np.zeros((2, 2), ">f8"))
    assert restride.rearrange(ragged, "b t -> t b", pad=1, out=out)[...].tolist() == [
        [300.5, 7],
        [2, 1],
    ]
    with pytest.raises(TypeError, match="float64 to int8"):
        restride.rearrange(ragged, "b t -> b t", pad=0, out=store(kind, np.zeros((2, 2), "i1")))
    with pytest.raises(TypeError, match="list"):
        restride.copyto([[0.0] * 2] * 2, out, memory=999)
    source = store(kind, np.arange(3, dtype="u1"))
    assert restride.rearrange(source, "a -> a", out=bytearray(3), memory=999) == bytes([0, 1, 2])


def test_planes_that_hdf5_can_read_in_part_take_one_pass(tmp_path, caplog):
    caplog.set_level("DEBUG", "restride")
    with h5py.File(tmp_path / "file.h5", "w", rdcc_nbytes=0) as file:
        for compression, passes in (None, "1 pass"), ("gzip", "2 passes"):
            volume = np.tile(VOLUME, (1, 8, 64))
            planes = file.create_dataset(
                None, data=volume, chunks=(1, 160, 1024), compression=compression
            )
            out = file.create_dataset(None, (1024, 160, 24), "f4", chunks=(1024, 8, 24))
            restride.rearrange(planes, REVERSE, out=out, memory=4 << 20)
            assert np.array_equal(out, volume.T) and caplog.messages[-1].startswith(passes)


def test_memory_and_progress_can_be_axes():
    assert restride.rearrange(np.zeros(6), "(memory a) -> a memory", memory=2).shape == (3, 2)


def command(*words, status=0, **options):
    line = [sys.executable, "-m", "restride", "rearrange", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "dtype", ["<f4", ">i2", "?", ">c16", "M8[ns]", "U3", [("π", ">u2"), ("b", "f4", 2)]]
)
def test_the_command_rearranges_npy_files(tmp_path, dtype):
    rng = np.random.default_rng(0)
    path = tmp_path / "volume.npy"
    for number, (pattern, lengths) in enumerate(PATTERNS):
        values = rng.integers(0, 99, 2 * rng.integers(1, 9, 3)).astype(
            dtype, order="CF"[number % 2]
        )
        np.save(path, values)
        sizes = [f"--size={name}={length}" for name, length in lengths.items()]
        assert " pass" in command(path, path, pattern, "--memory", "1K", *sizes)
        result = np.load(path)
        assert result.dtype == values.dtype
        assert np.array_equal(result, einops.repeat(values, pattern, **lengths))
    assert os.listdir(tmp_path) == [path.name]


def test_the_command_converts_or_leaves_everything_as_it_was(tmp_path):
    path, out = tmp_path / "in.npy", tmp_path / "out.npy"
    np.save(path, VOLUME.astype(">u2"))
    command(path, out, REVERSE, "--dtype", "float32", "--scale", "0.5", "--bias", "-1e1")
    assert np.array_equal(np.load(out), VOLUME.T / 2 - 10)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in command(path, out, REVERSE, status=1, preexec_fn=fill_disk)
    assert "give the --dtype" in command(path, out, REVERSE, "--scale=2", status=1)
    assert "cannot hold bfloat16" in command(path, out, REVERSE, "--dtype=bfloat16", status=1)
    assert "too small" in command(path, out, REVERSE, "--memory=3", status=1)
    assert "would change as uint8" in command(path, path, REVERSE, "--dtype=uint8", status=1)
    os.truncate(path, 1000)
    assert "it has 1000 bytes, and its header needs 15488" in command(path, out, REVERSE, status=1)
    np.save(path, np.array([None]))
    assert "Python objects" in command(path, out, "a -> a", status=1)
    assert sorted(os.listdir(tmp_path)) == ["in.npy", "out.npy"]
    assert np.array_equal(np.load(out), VOLUME.T / 2 - 10)


def test_ctrl_c_stops_the_command(tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((2000, 2000), "u1"))
    line = [
        sys.executable,
        "-m",
        "restride",
        "rearrange",
        "in.npy",
        "out.npy",
        "a b -> b a",
        "--memory=16",
    ]
    with subprocess.Popen(
        line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert b"pass" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and b"interrupted" in process.stderr.read()
    assert os.listdir(tmp_path) == ["in.npy"]


def test_dask_blocks_are_moved_on_a_cluster():
    lazy = da.from_array(VOLUME.astype("i2"), (7, 6, 16))
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "processes": True,
    }
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
    ):
        for pattern, lengths in PATTERNS:
            expected = einops.repeat(VOLUME, pattern, **lengths)
            scale = np.arange(expected.shape[-1])
            result = restride.rearrange(lazy, pattern, dtype="f4", scale=scale, bias=1, **lengths)
            assert isinstance(result, da.Array) and result.dtype == "f4"
            assert np.array_equal(result.compute(), expected * scale + 1), pattern
        moved = restride.rearrange(lazy, REVERSE)
        assert moved.chunks == lazy.chunks[::-1]

        def facts(block):
            return np.full((1, 1, 1), os.getpid() * block.flags.c_contiguous)

        workers = set(moved.map_blocks(facts, chunks=(1, 1, 1), dtype="i8").compute().flat)
        assert not workers & {0, os.getpid()}
    halved = restride.rearrange(da.ones((2, 3)), "a b -> b a", scale=np.array([0.5, 1]))
    assert halved.compute().tolist() == [[0.5, 1]] * 3
    with pytest.raises(TypeError, match="give the dtype"):
        restride.rearrange(lazy, REVERSE, scale=2)


@pytest.mark.parametrize("values", [VOLUME[:, :1], da.from_array(VOLUME[:, :1], 8)])
def test_an_xarray_keeps_the_labels_that_still_apply(values):
    coords = {"time": np.arange(24), "level": [850], "lon": np.arange(16) * 2, "run": "first"}
    coords |= {"hour": ("time", np.arange(24) % 12), "zone": ("lon", np.arange(16) // 4)}
    x = xr.DataArray(values, coords, ("time", "level", "lon"), "heat", {"units": "K"})
    xr.testing.assert_identical(restride.rearrange(x, REVERSE), x.transpose())

    result = restride.rearrange(x, "(day h) () x -> x day h", h=12)
    kept = {"lon": x.lon, "zone": x.zone, "run": "first", "level": 850}
    expected = VOLUME[:, 0].T.reshape(16, 2, 12)
    assert type(result.data) is type(values)
    xr.testing.assert_identical(
        result, xr.DataArray(expected, kept, ("lon", "day", "h"), "heat", x.attrs)
    )
    assert restride.rearrange(x, "t z x -> t (z x) 2").dims == ("time", "z_x", "dim_2")
    assert restride.rearrange(x.variable, "t ... -> t (...)").dims == ("time", "level_lon")
    for pattern in "(lon h) z x -> x lon h z", "(zone h) z x -> x zone h z":
        with pytest.raises(ValueError, match="would be called"):
            restride.rearrange(x, pattern, h=2)
