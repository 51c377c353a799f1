import os
import resource
import signal

import ml_dtypes
import numpy as np
import pytest
from compressors import COMPRESSORS

import headrace as hr
from headrace._core.settings import tuned

DTYPES = [*map(np.dtype, "?bhilBHILefdFD"), ml_dtypes.bfloat16]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.txt"


def survives(path, array):
    hr.write_literal(path, array)
    found = hr.read_literal(path)
    native = array.dtype.newbyteorder("=")
    assert (found.shape, found.dtype) == (array.shape, native)
    assert found.tobytes() == array.astype(native).tobytes()


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: np.dtype(dtype).name)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 64, (11, 1, 101), (7, 13, 120)])
def test_any_bits_survive(path, dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 2 if dtype == np.bool_ else 256, size, np.uint8)
    with tuned(block_bytes=10_000, threads=3):
        survives(path, bits.view(dtype).reshape(shape))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_survives(path, dtype):
    survives(path, np.arange(1 << 16, dtype=np.uint16).view(dtype))


@pytest.mark.parametrize(("size", "mantissa"), [(4, 23), (8, 52)])
def test_the_edges_of_wide_floats_survive(path, size, mantissa):
    sign, normal = 1 << (8 * size - 1), 1 << mantissa
    infinity = sign - normal
    edges = [0, 1, normal - 1, normal, infinity - 1, infinity, infinity + 1, sign - 1]
    bits = np.array([*edges, *(edge + sign for edge in edges)] * 5, f"u{size}")
    survives(path, bits.view(f"f{size}"))
    survives(path, bits.view(f"c{2 * size}"))
    survives(path, bits.byteswap().view(f">f{size}"))


@pytest.mark.parametrize("dtype", ["<i4", ">i4", ">f2", ">c16", ml_dtypes.bfloat16])
def test_any_arrangement_in_memory(path, dtype):
    array = np.arange(120).reshape(4, 5, 6).astype(dtype)
    for view in (array.T, array[::-1, ::2, 1], np.broadcast_to(array[0, 0, 1:2], (9, 3))):
        with tuned(block_bytes=200):
            survives(path, view)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32([[3.14], [-1e-10]]), "f32[2,1]\n(0, 0): 3.14\n(1, 0): -1e-10\n"),
        (2.5, "f64[]\n(): 2.5\n"),
        ([True, False], "pred[2]\n(0): true\n(1): false\n"),
        (np.int8([-128]), "s8[1]\n(0): -128\n"),
        (np.complex64([complex(1.5, -np.inf)]), "c64[1]\n(0): (1.5, -inf)\n"),
        (np.float16([0.1]), "f16[1]\n(0): 0.099976\n"),
        (np.uint32([0x7FC00000, 0xFF80001F]).view("f4"), "f32[2]\n(0): nan\n(1): -nan(0x1f)\n"),
    ],
)
def test_it_is_spelt_as_xla_spells_it(path, array, text):
    hr.write_literal(path, array)
    assert path.read_text() == text


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_by_suffix_or_by_name(tmp_path, path, suffix):
    array = np.arange(5000.0)
    survives(tmp_path / f"a{suffix}", array)
    hr.write_literal(path, array, compression_type=suffix[1:])
    assert path.read_bytes() == (tmp_path / f"a{suffix}").read_bytes()
    assert path.read_bytes()[:1] == COMPRESSORS[suffix](b"")[:1]


@pytest.mark.parametrize("array", [["a"], [None], np.zeros(1, "M8[s]"), np.ma.masked_all(2)])
def test_what_it_cannot_hold_is_refused(path, array):
    with pytest.raises(hr.ArgumentTypeError, match="a literal"):
        hr.write_literal(path, array)
    assert not path.exists()


def test_a_failed_write_leaves_the_old_file(tmp_path, path):
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            hr.write_literal(path, np.arange(200_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(tmp_path), path.read_text()) == (["a.txt"], "old")
