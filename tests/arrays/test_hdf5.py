import gzip
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from arrays.reading import assert_refused, assert_rows, groups_of, numbers

import headrace as hr
from headrace._formats.arrays import hdf5
from headrace.testing import assert_resumes, check_format

pytestmark = pytest.mark.usefixtures("small_groups")

OURS = {
    "contiguous": {},
    "chunks of rows": {"chunks": (7, 5, 3)},
    "chunks that cut rows": {"chunks": (8, 2, 2)},
    "appendable": {"chunks": (4, 5, 1), "maxshape": (None, 5, 3)},
    "growable": {"chunks": (4, 2, 3), "maxshape": (90, 9, 7)},
    "endless": {"chunks": (4, 2, 3), "maxshape": (None, None, 3)},
    "gzip": {"chunks": (7, 5, 3), "compression": "gzip"},
    "shuffled": {"chunks": (8, 2, 2), "compression": "gzip", "shuffle": True},
}
H5PYS = {
    "lzf": {"chunks": (7, 5, 3), "compression": "lzf"},
    "checksums": {"chunks": (7, 2, 3), "fletcher32": True},
    "widening": {"chunks": (4, 2, 3), "maxshape": (50, None, 3)},
}


def write(path, x, file_options=None, **options):
    with h5py.File(path, "w", **file_options or {}) as file:
        file.create_dataset("in/x", data=x, **options)
        file["y"], file["version"] = np.arange(len(x)), 3
    return {"in/x": x, "y": np.arange(len(x))}


@pytest.mark.parametrize("kind", OURS | H5PYS)
@pytest.mark.parametrize("file", [{}, {"libver": "latest"}, {"userblock_size": 512}], ids=str)
def test_rows_are_h5pys(kind, file, monkeypatch):
    if kind in OURS and "userblock_size" not in file:
        monkeypatch.setattr(hdf5._Converted, "read", pytest.fail)
    x = numbers(50, 5, 3, dtype=">i4" if file else "f8")
    assert_rows(hr.Hdf5Dataset("a.h5"), write("a.h5", x, file, **(OURS | H5PYS)[kind]))


def test_files_of_any_layouts_pass_the_check_of_a_format():
    for number, kind in enumerate(["contiguous", "chunks that cut rows", "shuffled", "lzf"]):
        write(f"{number}.h5", numbers(20, 5, 3) + number, **(OURS | H5PYS)[kind])
    write("empty.h5", numbers(0, 5, 3))
    check_format(hr.Hdf5Dataset, "*.h5")
    assert len(hr.Hdf5Dataset("*.h5")) == 80


@pytest.mark.parametrize("options", [{}, {"chunks": (2,), "compression": "gzip", "shuffle": True}])
def test_every_ordinary_type_is_read(options):
    pairs = np.array([(n, [n, -n]) for n in range(5)], [("n", ">i2"), ("at", "f4", 2)])
    words = np.array(["", "é", "b", "cc", "d"], object)
    raw = np.array([b"", b"\xff", b"b", b"cc", b"d"], object)
    plain = {"flag": np.arange(5) % 2 == 0, "half": numbers(5, dtype="f2")}
    with h5py.File("a.h5", "w") as file:
        for name, data, dtype in [
            *((name, data, None) for name, data in plain.items()),
            ("pairs", pairs, None),
            ("words", words, h5py.string_dtype()),
            ("short", np.char.encode(words.astype("U")).astype(h5py.string_dtype(length=2)), None),
            ("raw", raw, h5py.string_dtype("ascii")),
            ("fixed", raw.astype("S"), None),
            ("enum", np.arange(5), h5py.enum_dtype({"a": 0}, "i1")),
        ]:
            file.create_dataset(name, data=data, dtype=dtype, **options)
        file.create_dataset("vectors", (5,), "3f4")[...] = numbers(5, 3)
    expected = {"pairs": {"n": pairs["n"], "at": pairs["at"]}, "enum": numbers(5, dtype="i1")}
    expected |= {"words": words, "short": words, "raw": raw, "fixed": raw}
    assert_rows(hr.Hdf5Dataset("a.h5"), expected | plain | {"vectors": numbers(5, 3)})


def test_rows_of_varying_length_can_be_padded():
    with h5py.File("a.h5", "w") as file:
        ids = file.create_dataset("ids", (3,), h5py.vlen_dtype("i4"))
        ids[0], ids[2] = [1, 2], [3]
    dataset = hr.Hdf5Dataset("a.h5")
    assert dataset.element_spec == {"ids": hr.TensorSpec((None,), "i4")}
    assert next(iter(dataset.padded_batch(3)))["ids"].tolist() == [[1, 2], [0, 0], [3, 0]]
    check_format(hr.Hdf5Dataset, "a.h5")


def test_a_type_that_numpy_lacks_is_converted_by_h5py():
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(4)
    with h5py.File("a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", twelve_bits, h5py.h5s.create_simple((3,)))
        file["x"][:] = [-5, 0, 9]
    assert_rows(hr.Hdf5Dataset("a.h5"), {"x": np.array([-5, 0, 9], "i2")})


def test_what_was_never_written_is_the_fill_value():
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        file.create_dataset("none", (6,), "i4", fillvalue=7)
    with h5py.File("b.h5", "w") as file:
        file.create_dataset("some", (6,), "i4", chunks=(2,), fillvalue=7)[2] = 1
    assert_rows(hr.Hdf5Dataset("a.h5"), {"none": np.full(6, 7, "i4")})
    assert_rows(hr.Hdf5Dataset("b.h5"), {"some": np.array([7, 7, 1, 7, 7, 7], "i4")})


def test_a_chunk_that_skipped_its_filter_is_read():
    with h5py.File("a.h5", "w") as file:
        x = file.create_dataset("x", data=numbers(4), chunks=(2,), compression="gzip")
        x.id.write_direct_chunk((2,), numbers(2).tobytes(), filter_mask=1)
    assert_rows(hr.Hdf5Dataset("a.h5"), {"x": np.array([0, 1, 0, 1], "f4")})


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_damaged_chunk_costs_its_rows(options):
    write("a.h5", numbers(30, 2), chunks=(4, 2), **options)
    with h5py.File("a.h5") as file:
        at = file["in/x"].id.get_chunk_info(2).byte_offset + 9
    content = bytearray(Path("a.h5").read_bytes())
    content[at] ^= 1
    Path("a.h5").write_bytes(content)
    assert_refused(dataset := hr.Hdf5Dataset("a.h5"), r"a.h5, row (8|9|10|11) .*'in/x' is damaged")
    assert [row["y"] for row in dataset.ignore_errors()] == [*range(8), *range(12, 30)]
    check_format(hr.Hdf5Dataset, "a.h5")


def test_columns_are_paths_and_other_files_are_never_opened():
    write("other.h5", numbers(4))
    Path("secret").write_bytes(bytes(4))
    with h5py.File("a.h5", "w") as file:
        file["a/x"], file["alias"] = np.arange(4), h5py.SoftLink("/a/x")
        file["dangling"], file["linked"] = h5py.SoftLink("/no"), h5py.ExternalLink("other.h5", "y")
        file["indirect"] = h5py.SoftLink("/linked")
        file.create_dataset("external", (4,), "u1", external=[("secret", 0, 4)])
        (layout := h5py.VirtualLayout((4,), int))[:] = h5py.VirtualSource("other.h5", "y", (4,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("references", (4,), h5py.ref_dtype)
        file["y"] = -np.arange(4)
    picked = hr.Hdf5Dataset("a.h5", columns=["/a/x", "alias"])
    assert_rows(picked, {"a/x": np.arange(4), "alias": np.arange(4)})
    for name in "linked", "indirect", "external", "virtual":
        assert_refused(hr.Hdf5Dataset("a.h5", columns=[name]), f"'{name}' holds a link to other")
    assert_refused(hr.Hdf5Dataset("a.h5", columns=["references"]), "Leave it out with columns=")


def test_a_column_is_found_under_any_name_of_its_group():
    write("other.h5", numbers(4))
    with h5py.File("a.h5", "w") as file:
        file["group/x"] = np.arange(4)
        file["alias"], file["soft"] = file["group"], h5py.SoftLink("/group")
        file["linked"] = h5py.ExternalLink("other.h5", "/")
    names = ["alias/x", "group/x", "soft/x"]
    assert_rows(hr.Hdf5Dataset("a.h5", columns=names), dict.fromkeys(names, np.arange(4)))
    for name in "soft", "soft/y", "soft/x/y", "linked/x":
        with pytest.raises(hr.ArgumentError, match=f"there is no column '{name}'"):
            list(hr.Hdf5Dataset("a.h5", columns=[name]))


def test_files_that_cannot_be_read_are_named():
    write("a.h5", numbers(900, 2))
    whole = Path("a.h5").read_bytes()
    for content in b"", b"text", whole[:900], whole[:-1]:
        Path("b.h5").write_bytes(content)
        assert_refused(hr.Hdf5Dataset("?.h5"), "b.h5: this is not an HDF5 file, or it is damaged")
    write("b.h5", numbers(900, 3))
    assert_refused(hr.Hdf5Dataset("?.h5"), r"b.h5: .*float32\[3\].* a.h5 .*float32\[2\]")
    Path("c.h5.gz").write_bytes(gzip.compress(whole))
    assert_refused(hr.Hdf5Dataset("c.h5.gz"), "Unpack it")
    with h5py.File("d.h5", "w") as file:
        file.create_dataset("x", (2**50,), "u1", chunks=(8,))
    assert_refused(hr.Hdf5Dataset("d.h5"), "it promises")


def test_groups_are_whole_chunks_of_the_widest_dataset():
    write("a.h5", numbers(30, 6), chunks=(4, 6))
    assert groups_of(hr.Hdf5Dataset("a.h5")) is None
    write("b.h5", numbers(30, 6), chunks=(3, 6), compression="gzip")
    assert groups_of(hr.Hdf5Dataset("b.h5")) == [[6, 12, 18, 24, 30], [192] * 5]


def test_a_file_that_h5py_has_open_is_read():
    expected = write("a.h5", numbers(9))
    with h5py.File("a.h5"):
        assert_rows(hr.Hdf5Dataset("a.h5"), expected)


def test_without_h5py_the_error_names_the_extra(monkeypatch):
    write("a.h5", numbers(9))
    hdf5._h5py.cache_clear()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(hr.MissingPackageError, match=r"headrace\[hdf5\]"):
        list(hr.Hdf5Dataset("a.h5"))


@pytest.mark.parametrize("chunk", [600, 250, 7])
def test_partitions_are_even_however_few_the_chunks(chunk):
    write("a.h5", numbers(600, 9), chunks=(chunk, 9), compression="gzip")
    parts = [hr.Hdf5Dataset("a.h5").partition(4, at) for at in range(4)]
    rows = [[row["y"] for row in part] for part in parts]
    assert np.concatenate(rows).tolist() == list(range(600))
    for part, own in zip(parts, rows, strict=True):
        assert len(part) == len(own) == pytest.approx(150, abs=1)
        for mixed in part.global_shuffle(seed=0), part.shuffle_splits(split_bytes=500, seed=0):
            assert sorted(row["y"] for row in mixed) == own
        assert_resumes(part.batch(32))
