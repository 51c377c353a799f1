import multiprocessing
import os
import pickle
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from arrow.tables import write
from arrow.test_types import assert_shuffles, stored

import headrace as hr
from headrace._core.settings import tuned
from headrace.testing import check_format


def rows(start, stop):
    numbers = range(start, stop)
    texts = [None if n % 7 == 3 else "é" * (n % 5) for n in numbers]
    return pa.table({"n": numbers, "text": texts, "ids": [list(range(n % 4)) for n in numbers]})


def numbers(dataset):
    return [int(row["n"]) for row in dataset]


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def replace(path, old, new):
    data = Path(path).read_bytes()
    assert old in data
    Path(path).write_bytes(data.replace(old, new))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_every_way_of_reading_agrees(compression, small_groups):
    write(rows(0, 30), "t/part=0/a.arrow", 4, compression=compression)
    write(rows(0, 0), "t/part=0/b.arrow", stream=True)
    write(rows(30, 45).select(["ids", "n"]), "t/part=1/a.arrow", 4, stream=True)
    Path("t/part=1/cut.arrow").write_bytes(Path("t/part=1/a.arrow").read_bytes()[:-20])
    words = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    write({"n": [45, 46, 47], "text": words.dictionary_encode()}, "t/part=2/a.arrow")
    assert numbers(hr.ArrowDataset("t").ignore_errors()) == [*range(46), 47]
    check_format(hr.ArrowDataset, "t")
    check_format(lambda files: hr.ArrowDataset(files, filters=[("n", ">", 20)]), "t")


def test_only_plain_local_files_are_shuffled_row_by_row(small_groups):
    def note(**options):
        shuffled = hr.ArrowDataset(write(rows(0, 99), rows=9, **options))
        return shuffled.global_shuffle(0, buffer_bytes=1000)._node.note()

    assert note() == "is a full permutation, and reads each row by itself"
    assert note(compression="lz4").startswith("permutes 11 groups")


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="it counts the bytes read")
@pytest.mark.parametrize("stream", [False, True])
def test_opening_reads_headers_and_a_row_reads_itself(stream):
    table = pa.table({"n": range(4000), "blob": [bytes(2000)] * 4000})
    assert numbers(hr.ArrowDataset(write(table[:1], "warm")).global_shuffle(0)) == [0]
    dataset = hr.ArrowDataset(write(table, rows=500, stream=stream))
    start = bytes_read()
    assert len(dataset) == 4000
    assert bytes_read() - start < 20_000
    assert len(list(dataset.global_shuffle(0).take(10))) == 10
    assert bytes_read() - start < 50_000
    assert numbers(hr.ArrowDataset("a.arrow", columns=["n"])) == list(range(4000))
    assert bytes_read() - start < 120_000


def test_memory_follows_neither_a_large_batch_nor_a_long_value_of_a_dictionary():
    long = pa.DictionaryArray.from_arrays(np.zeros(3000, np.int8), [bytes(100_000)])
    for table in {"x": long}, {"x": pa.FixedSizeListArray.from_arrays(np.zeros(2**24), 2**10)}:
        dataset = hr.ArrowDataset(write(table), num_parallel_reads=1)
        tracemalloc.start()
        largest = 0
        for each in dataset, dataset.global_shuffle(0):
            for _ in each.take(1000):
                largest = max(largest, pa.total_allocated_bytes())
        assert tracemalloc.get_traced_memory()[1] + largest < 100 << 20
        tracemalloc.stop()


@pytest.mark.parametrize("stream", [False, True])
def test_a_file_cut_anywhere_is_refused(stream):
    data = Path(write(rows(0, 6), rows=3, stream=stream)).read_bytes()
    for size in [*range(0, len(data), 8), *range(len(data) - 12, len(data))]:
        Path("a.arrow").write_bytes(data[:size])
        with pytest.raises(hr.FormatError, match=r"a\.arrow: .*(cut short|is empty)"):
            list(hr.ArrowDataset("a.arrow"))


def test_what_is_not_one_arrow_file_or_stream():
    Path("twice").write_bytes(Path(write(rows(0, 2), stream=True)).read_bytes() * 2)
    Path("old").write_bytes(b"FEA1" + bytes(20))
    Path("text").write_text("a,b\n1,2\n")
    for path, problem in {"twice": "more follows", "old": "Feather 1", "text": "not an"}.items():
        with pytest.raises(hr.FormatError, match=f"{path}: .*{problem}"):
            list(hr.ArrowDataset(path))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_file_that_shrinks_during_a_pass(shuffled, compression, small_groups):
    dataset = hr.ArrowDataset(write(rows(0, 3000), rows=50, compression=compression))
    dataset = dataset.global_shuffle(0, buffer_bytes=5000) if shuffled else dataset
    with tuned(threads=1, block_bytes=1000), iter(dataset) as iterator:
        next(iterator)
        os.truncate("a.arrow", 100)
        with pytest.raises(hr.FormatError, match=r"a\.arrow: it was changed") as caught:
            list(iterator)
    assert isinstance(caught.value, hr.FileChangedError)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_a_header_that_promises_more_rows_than_there_are(compression):
    path = write({"n": [{"a": 0}] * 777}, compression=compression)
    replace(path, struct.pack("<q", 777), struct.pack("<q", 2**39))
    with pytest.raises(hr.FormatError, match="promises more values than it holds"):
        list(hr.ArrowDataset(path))


@pytest.mark.parametrize("size", [777 * 8 + 8, 777 * 8 - 8, 2**50])
@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_a_compressed_buffer_of_another_size_than_it_says(compression, size):
    path = write({"n": [0] * 777}, compression=compression)
    replace(path, struct.pack("<q", 777 * 8), struct.pack("<q", size))
    with pytest.raises(hr.FormatError, match=r"row 0: column 'n' is damaged: .*promises"):
        list(hr.ArrowDataset(path))


@pytest.mark.parametrize("wrong", [-5, 10, 2**31 - 1])
@pytest.mark.parametrize("kind", ["text", "list", "dictionary", "view"])
def test_an_offset_or_index_that_points_elsewhere(kind, wrong):
    texts = ["a" * 50, "b" * 27, "c" * 20]
    column = {
        "text": texts,
        "list": list(map(list, texts)),
        "dictionary": pa.DictionaryArray.from_arrays(np.int32([0, 77, 1]), np.arange(78) + 0.5),
        "view": pa.array(["a" * 50, "b" * 77, "c"], pa.string_view()),
    }[kind]
    wrong = 200 if wrong == 10 and kind in ("dictionary", "view") else wrong
    replace(write({"n": range(3), "x": column}), struct.pack("<i", 77), struct.pack("<i", wrong))
    dataset = hr.ArrowDataset("a.arrow")
    assert numbers(dataset.ignore_errors()) == [0]
    for each in dataset, dataset.global_shuffle(0):
        with pytest.raises(hr.FormatError, match=r"a\.arrow: row [12]: column 'x' is damaged"):
            list(each)
    assert 0 in numbers(dataset.global_shuffle(0).ignore_errors())


def test_text_that_is_not_utf8_costs_its_row():
    path = write({"n": range(4), "x": [{"words": ["a", w]} for w in ("b", "wrong", "c", "d")]})
    replace(path, b"wrong", b"wr\xffng")
    dataset = hr.ArrowDataset(path)
    for each in dataset, dataset.global_shuffle(0):
        assert sorted(numbers(each.ignore_errors())) == [0, 2, 3]
        with pytest.raises(hr.FormatError, match=r"a\.arrow: row 1: field 'x': it is not UTF-8"):
            list(each)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pa.int32(), pa.int64()),
        (pa.string(), pa.binary()),
        (pa.list_(pa.float32()), pa.list_(pa.float64())),
        (pa.list_(pa.int8(), 2), pa.list_(pa.int8(), 3)),
    ],
)
def test_files_whose_types_differ_are_named(one, other):
    files = [write({"n": [1], "x": pa.nulls(1, t)}, p) for p, t in (("a", one), ("b", other))]
    with pytest.raises(hr.FormatError, match=r"b: column 'x' is .* in a\. Leave it out"):
        list(hr.ArrowDataset(files))
    assert numbers(hr.ArrowDataset(files, columns=["n"])) == [1, 1]


def test_files_may_store_one_type_in_several_ways():
    kinds = pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())
    for at, kind in enumerate(kinds):
        write({"x": pa.array([[f"{at}"], []], pa.list_(kind))}, f"t/{at}")
    write({"x": [None]}, "t/4")
    assert [r["x"] for r in stored("t")] == [["0"], [], ["1"], [], ["2"], [], ["3"], [], None]
    assert_shuffles(hr.ArrowDataset("t"))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_threads_forks_and_copies_share_an_open_dataset(compression):
    words = pa.array(Random(0).choices("abc", k=500)).dictionary_encode()
    path = write(rows(0, 500).append_column("word", words), rows=9, compression=compression)
    dataset = hr.ArrowDataset(path).global_shuffle(0)

    def read(dataset):
        return [(row["n"], row["word"]) for row in dataset.iterator(epoch=0)]

    expected = read(dataset)
    copies = pickle.loads(pickle.dumps(dataset)), hr.Dataset.from_json(dataset.to_json())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, [dataset, dataset, *copies])) == [expected] * 4
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(read(dataset) != expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
