"""What a user's format gets from the engine."""

import gc
import gzip
import io
import os
import pickle
import struct
import sysconfig
import threading
import time
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.indexed import scanning
from headrace._plan.state import stages_of
from headrace._plan.stored import kinds
from headrace.formats import Format, Lines, Records, Rows, Stream, WholeFile
from headrace.testing import check_format

from_files = hr.Dataset.from_files


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(scanning, "_FINE_TICK_SECONDS", 0)


class BadNumberError(Exception):
    pass


def parse(data):
    if int(data) == 13:
        raise BadNumberError("unlucky")
    return {"n": int(data)}


class Numbers:
    """Lines of three digits, read through the file's one position."""

    def __init__(self, file):
        self.file, self.count = file, file.seek(0, os.SEEK_END) // 4

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        self.file.seek(4 * row)
        time.sleep(0)  # This lets another thread move the position, unless it is kept out.
        return parse(self.file.read(4))


class BatchedNumbers(Numbers):
    def __getitems__(self, rows):
        return [Numbers.__getitem__(self, row) for row in rows]

    __getitem__ = None


class NumberBatches(Records):
    def decode_batch(self, records):
        return {"n": np.array([parse(record)["n"] for record in records], np.int32)}


class FixedNumbers(NumberBatches):
    framing = 4


class NumberRows(Rows):
    def open_source(self, file):
        return np.array(file.read().split())

    def read_rows(self, source, rows):
        return NumberBatches().decode_batch(source[rows])

    def cuts(self, source):
        return range(0, len(source), 8)


FORMATS = {
    "lines": (Lines(parse), "0.num:14"),
    "nonblank": (Lines(parse, skip_blank=True), "0.num:14"),
    "batches": (NumberBatches(), "0.num:14"),
    "fixed": (FixedNumbers(), "0.num, record 13 "),
    "rows": (Rows(Numbers), "0.num, row 13 "),
    "getitems": (Rows(BatchedNumbers), "0.num, row 13 "),
    "read_rows": (NumberRows(), "0.num, row 13 "),
    "whole": (WholeFile(parse), "13.num"),
}
GOOD = [n for n in range(40) if n != 13]


def content(numbers):
    return b"".join(b"%03d\n" % n for n in numbers)


@pytest.fixture(params=FORMATS)
def case(request):
    """A format, its files with the numbers up to 40, and where 13 is."""
    format, where = FORMATS[request.param]
    step = 1 if request.param == "whole" else 25
    for first in range(0, 40, step):
        name = f"{first:02}.num"
        Path(name).write_bytes(content(range(first, min(first + step, 40))))
    return format, sorted(map(str, Path().glob("*.num"))), where


def numbers(dataset):
    return [int(row["n"]) for row in dataset.ignore_errors()]


def test_each_way_of_reading_agrees(case):
    format, files, _ = case
    dataset = from_files("*.num", format)
    assert numbers(dataset) == GOOD
    assert dataset.element_spec == {"n": hr.TensorSpec((), np.int32)}
    assert len(dataset.global_shuffle()) == 40
    assert format.label() in dataset.explain()
    check_format(partial(from_files, format=format), files)


@pytest.mark.parametrize("how", ["plain", "global", "splits", "partition", "rank"])
def test_an_error_keeps_its_type_and_names_its_record(case, how):
    format, files, where = case
    dataset = from_files(files, format)
    dataset = {
        "plain": dataset,
        "global": dataset.global_shuffle(1),
        "splits": dataset.partition(2, 0).shuffle_splits(1, split_bytes=9),
        "partition": dataset.partition(2, 0).global_shuffle(2),
        "rank": dataset.shuffle(9, seed=1).batch(4).for_rank(0, 1),
    }[how]
    with pytest.raises(BadNumberError, match=f"While decoding .*{where}"):
        list(dataset)


def test_compressed_files_urls_and_a_dataset_of_paths(case):
    format, files, where = case
    store = fsspec.filesystem("memory")
    folder = f"memory://{os.urandom(4).hex()}"
    for name in files:
        Path(f"{name}.gz").write_bytes(packed := gzip.compress(Path(name).read_bytes()))
        store.pipe(f"{folder}/{name}.gz", packed)
        store.pipe(f"{folder}/{name}", Path(name).read_bytes())
    listed = hr.Dataset.list_files("*.num", shuffle=False)
    for paths in "*.gz", f"{folder}/*.num", f"{folder}/*.gz", listed:
        dataset = from_files(paths, format, storage_options={})
        assert numbers(dataset) == GOOD
        with pytest.raises(BadNumberError, match=where.replace(".num", r"\.num(\.gz)?")):
            list(dataset)
        if paths is listed or isinstance(format, Rows | WholeFile):
            assert sorted(numbers(dataset.global_shuffle())) == GOOD
        assert sorted(n for at in range(3) for n in numbers(dataset.partition(3, at))) == GOOD


def test_a_plan_with_the_users_code_loads_only_if_allowed(case):
    format, files, _ = case
    dataset = from_files(files, format)
    before = dataset.to_json()
    assert numbers(dataset) == GOOD
    assert dataset.to_json() == before
    with pytest.raises(hr.ArgumentError, match="allow_code=True"):
        hr.Dataset.from_json(before)
    for copy in hr.Dataset.from_json(before, allow_code=True), pickle.loads(pickle.dumps(dataset)):
        assert numbers(copy) == GOOD
        assert stages_of(copy._node) == stages_of(dataset._node)


@pytest.mark.parametrize(
    "shuffle", [lambda d: d, lambda d: d.shuffle(9, 1), lambda d: d.global_shuffle(1)]
)
@pytest.mark.parametrize("kind", [Lines, WholeFile, Rows])
@pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")
def test_a_rank_decodes_only_its_own_rows(kind, shuffle):
    seen = []

    def decode(data):
        seen.append(int(data))
        return int(data)

    class Source(list):
        def __getitem__(self, row):
            return decode(super().__getitem__(row))

    for first in range(0, 24, step := 1 if kind is WholeFile else 12):
        Path(f"{first:02}.num").write_bytes(content(range(first, first + step)))
    batches = shuffle(from_files("*.num", kind(Source if kind is Rows else decode))).batch(6)
    whole = [batch.tolist()[2:4] for batch in batches.iterator(epoch=0)]
    seen.clear()
    assert [batch.tolist() for batch in batches.for_rank(1, 3).iterator(epoch=0)] == whole
    assert sorted(seen) == sorted(n for batch in whole for n in batch)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", [Rows(Numbers), WholeFile(int)])
def test_for_rank_warns_only_where_each_rank_reads_all(format):
    for paths in "a.num", hr.Dataset.from_tensor_slices(["a.num"]):
        from_files(paths, format).shuffle(9, seed=1).batch(2).for_rank(0, 2)
    for rows in from_files("memory://a.num", format), from_files("a.num", Lines(int)):
        with pytest.warns(UserWarning, match="cannot be pushed down: .* read_files"):
            rows.batch(2).for_rank(0, 2)


def test_a_profile_counts_each_row_of_shuffle_splits_once():
    Path("a.num").write_bytes(content(range(9)))
    stages = from_files("a.num", Lines(int)).shuffle_splits(1).profile().stages
    assert stages[-1].rows == 9


def test_one_thread_decodes_only_what_is_asked_for():
    Path("a.num").write_bytes(content(range(99)))
    seen = []
    with iter(from_files("a.num", Lines(seen.append), num_parallel_reads=1)) as rows:
        next(rows), next(rows)
    assert seen == [b"000", b"001"]


def test_several_threads_decode_at_once():
    Path("a.num").write_bytes(content(range(3)))
    both = threading.Barrier(2, timeout=20)
    format = Lines(lambda line: int(line) and both.wait())
    assert len(list(from_files("a.num", format, num_parallel_reads=2))) == 3


@pytest.mark.slow
def test_dataloader_workers_after_the_parent_has_opened_the_files(case):
    torch = pytest.importorskip("torch")
    format, files, _ = case
    dataset = from_files(files[14:] or files[1:], format).global_shuffle(1)
    expected = [int(row["n"]) for row in dataset.iterator(epoch=0)]
    with dataset.iterator(epoch=0) as parent:
        next(parent)
        loader = torch.utils.data.DataLoader(dataset.to_torch(), batch_size=None, num_workers=2)
        assert [int(row["n"]) for row in loader] == expected
        assert [int(row["n"]) for row in parent] == expected[1:]


def scaled(data, by):
    return int(data) * by


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (Lines(int), Lines(len)),
        (Lines(lambda line: 1), Lines(lambda line: 2)),
        (Lines(partial(scaled, by=2)), Lines(partial(scaled, by=3))),
        (Lines(int), Lines(int, skip_blank=True)),
        (Rows(Numbers), Rows(BatchedNumbers)),
        (WholeFile(len), WholeFile(bytes)),
        (NumberBatches(), FixedNumbers()),
        (Lines(int), Lines(int, compression_type="")),
        (Rows(Numbers), Rows(Numbers, compression_type="")),
        (WholeFile(len), WholeFile(len, compression_type="")),
    ],
)
def test_a_state_notices_another_decoder(then, now):
    Path("a.num").write_bytes(content(range(3)))
    state = iter(from_files("a.num", then)).state_dict()
    iter(from_files("a.num", then, num_parallel_reads=3)).load_state_dict(state)
    with pytest.raises(hr.StateError, match="another plan"):
        iter(from_files("a.num", now)).load_state_dict(state)


def test_results_are_converted_as_by_map_and_captures_are_kept():
    Path("a.num").write_bytes(content(range(3)))
    functions = [lambda line: (int(line) * by, [0.5], "text") for by in (2, 3)]  # noqa: B023
    expected = hr.TextLineDataset("a.num").map(functions[0])
    assert repr(list(from_files("a.num", Lines(functions[0])))) == repr(list(expected))
    datasets = []
    for by in 2, 3:
        datasets.append(from_files("a.num", Lines(lambda line: int(line) * by)))  # noqa: B023
    assert [list(dataset) for dataset in datasets] == [[0, 2, 4], [0, 3, 6]]


PARTS = [b"a", b" b", b"\n", b"\n", b"\r\n", b" ", b"\t", b"\xef\xbb\xbf", b"x" * 40]


def refuse(line):
    raise BadNumberError(line)


def notes(dataset):
    found = []
    with dataset.iterator(epoch=0) as rows:
        while True:
            try:
                next(rows)
            except BadNumberError as error:
                where = next(note for note in error.__notes__ if note.startswith("While"))
                found.append((int(where.rpartition(":")[2][:-1]), error.args[0]))
            except StopIteration:
                return found


@settings(max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=20), st.booleans(), st.sampled_from([1, 7, 99]))
def test_line_numbers_with_marks_returns_and_blank_lines(parts, skip_blank, block_bytes):
    Path(name := os.urandom(6).hex()).write_bytes(data := b"".join(parts))
    Path(f"{name}.gz").write_bytes(gzip.compress(data))
    lines = enumerate(hr.TextLineDataset(name), 1)
    expected = [(number, line) for number, line in lines if line.strip() or not skip_blank]
    format = Lines(refuse, skip_blank=skip_blank)
    with tuned(block_bytes=block_bytes):
        assert notes(from_files(name, format)) == expected
        assert notes(from_files(f"{name}.gz", format)) == expected
        assert sorted(notes(from_files(name, format).global_shuffle(1))) == expected


def test_a_line_number_far_into_a_file():
    Path("a.num").write_bytes(b"%b\n" % (b" " * 99 + b"1") * 9000 + b"13\n")
    with tuned(block_bytes=100_000), pytest.raises(BadNumberError, match=r"a\.num:9001\."):
        list(from_files("a.num", Lines(parse)))


def test_an_error_on_a_blank_line_names_the_option():
    Path("a.num").write_bytes(b"1\n\n2\n")
    with pytest.raises(ValueError, match="skip_blank=True"):
        list(from_files("a.num", Lines(int)))
    assert list(from_files("a.num", Lines(int, skip_blank=True))) == [1, 2]


def test_tfrecord_framing_counts_records_after_resuming():
    class InTFRecords(NumberBatches):
        framing = "tfrecord"

    with hr.TFRecordWriter("a.tfrecord") as writer:
        for number in range(20):
            writer.write(b"%d" % number)
    check_format(partial(from_files, format=InTFRecords()), "a.tfrecord")
    dataset = from_files("a.tfrecord", InTFRecords())
    with tuned(block_bytes=50), iter(dataset) as first, iter(dataset) as resumed:
        for _ in range(9):
            next(first)
        resumed.load_state_dict(first.state_dict())
        for rows in resumed, dataset.global_shuffle():
            with pytest.raises(BadNumberError, match=r"a\.tfrecord, record 13 "):
                list(rows)


class OneTooFew(Records):
    def decode_batch(self, records):
        return np.zeros(len(records) - 1)


class Losing(Numbers):
    def __getitems__(self, rows):
        return rows[1:]


@pytest.mark.parametrize("format", [OneTooFew(), Rows(Losing)])
def test_the_wrong_number_of_rows_is_not_a_bad_record(format):
    Path("a.num").write_bytes(content(range(5)))
    with pytest.raises(hr.SpecError, match=r"^a\.num.*: in (OneTooFew|Rows\(Losing\)), .* one "):
        list(from_files("a.num", format).ignore_errors())


@pytest.mark.parametrize("other", [(1, 2), {"a": 1}, {"a": 1, "c": 2}, {"a": 1, "b": (2,)}, 3])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_change_of_structure_names_both_records(other, threads):
    Path("a.num").write_bytes(content(range(50)))

    def dataset(odd):
        format = Lines(lambda line: odd if line == b"030" else {"a": 1, "b": 2})
        return from_files("a.num", format, num_parallel_reads=threads).ignore_errors()

    with pytest.raises(hr.SpecError, match=r"^a\.num:31: in Lines\(<lambda>\), .* a\.num:1 is"):
        list(dataset(other))
    assert len(list(dataset({"b": None, "a": 1.5}))) == 50


class Pairs(Stream):
    def read_batches(self, file):
        while size := file.read(1):
            yield {"n": np.array(struct.unpack(f"{size[0]}B", file.read(size[0])))}


def test_a_stream_loses_only_the_rest_of_a_damaged_file():
    Path("a.bin").write_bytes(bytes([2, 1, 2, 0, 1, 3, 9, 4]))
    Path("b.bin.gz").write_bytes(gzip.compress(bytes([3, 5, 6, 7])))
    assert numbers(from_files("*.bin*", Pairs())) == [1, 2, 3, 5, 6, 7]
    with pytest.raises(struct.error, match=r"a\.bin with Pairs"):
        list(from_files("*.bin*", Pairs()))
    check_format(partial(from_files, format=Pairs()), "*.bin*")


def test_a_state_notices_another_compression_of_a_stream():
    Path("a.bin").write_bytes(bytes([1, 7]))
    state = iter(from_files("a.bin", Pairs())).state_dict()
    stored = Pairs()
    stored.compression_type = ""
    with pytest.raises(hr.StateError, match="compression=''"):
        iter(from_files("a.bin", stored)).load_state_dict(state)


def test_a_file_that_does_not_open_is_one_error():
    np.save("a.npy", np.arange(30))
    Path("b.npy").write_bytes(b"not an array" * 20)
    Path("c.npy").touch()
    np.save("d.npy", np.arange(0))
    dataset = from_files("*.npy", Rows(np.load))
    with pytest.raises(ValueError, match=r"While opening b\.npy with Rows\(load\)"):
        list(dataset)
    assert list(dataset.ignore_errors()) == list(range(30))
    check_format(partial(from_files, format=Rows(np.load)), "*.npy")


def test_partitions_start_at_the_cuts():
    Path("a.num").write_bytes(content(range(20, 70)))
    parts = [numbers(from_files("a.num", NumberRows()).partition(3, at)) for at in range(3)]
    assert [(part[0] - 20, len(part)) for part in parts] == [(0, 24), (24, 16), (40, 10)]


def test_a_format_that_is_a_zip_file_is_not_unpacked():
    np.savez("a.npz", x=np.arange(3), y=np.arange(2))
    assert list(from_files("a.npz", Rows(lambda file: np.load(file)["x"]))) == [0, 1, 2]
    assert list(from_files("a.npz", WholeFile(lambda data: len(np.load(io.BytesIO(data)))))) == [2]
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a", "7")
    assert list(from_files("a.zip", WholeFile(int))) == [7]
    assert list(from_files("a.zip", WholeFile(lambda data: data[:2], compression_type=""))) == [
        b"PK"
    ]


def test_few_files_are_open_and_none_afterwards():
    for number in range(100):
        Path(f"{number}.num").write_bytes(content([20, 21]))
    opened, most = [], 0

    def source(file):
        opened.append(file)
        return Numbers(file)

    for _ in from_files("*.num", Rows(source)).global_shuffle(1):
        most = max(most, sum(not file.closed for file in opened))
    gc.collect()
    # Without the GIL, a file that an idle thread opened is freed only when that thread wakes.
    assert 0 < most < 40 or sysconfig.get_config_var("Py_GIL_DISABLED")
    assert all(file.closed for file in opened)


def test_a_file_that_changes_under_a_source_is_an_error():
    Path("a.num").write_bytes(content(range(20, 30)))
    with iter(from_files("a.num", Rows(Numbers), num_parallel_reads=1).ignore_errors()) as rows:
        next(rows)
        Path("a.num").write_bytes(content(range(50, 70)))
        with pytest.raises(hr.FileChangedError, match=r"a\.num"):
            list(rows)


def test_a_subclass_may_be_a_dataclass_whose_fields_a_state_compares():
    @dataclass(frozen=True)
    class Scaled(Records):
        by: int

        def decode_batch(self, records):
            return np.array(records).astype(int) * self.by

    Path("a.num").write_bytes(content(range(3)))
    assert list(from_files("a.num", Scaled(2))) == [0, 2, 4]
    state = iter(from_files("a.num", Scaled(2))).state_dict()
    with pytest.raises(hr.StateError, match=r"Scaled\(by=3\)"):
        iter(from_files("a.num", Scaled(3))).load_state_dict(state)


@pytest.mark.parametrize("format", [parse, Lines, Format()])
def test_what_is_not_a_format_is_refused(format):
    with pytest.raises(hr.ArgumentTypeError, match=r"hr\.formats"):
        from_files("a.num", format)


def test_lanes_share_files_that_cannot_be_split(case):
    format, files, _ = case
    for name in files:
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    rows = from_files("*.gz", format).ignore_errors()
    batches = hr.Dataset.from_lanes(4, lambda lane: rows.partition(4, lane).batch(2))
    assert sorted(n for batch in batches for n in batch["n"]) == GOOD


def test_concatenated_formats_have_random_access(case):
    format, files, _ = case
    both = from_files(files, format).concatenate(from_files(files, format))
    assert sorted(numbers(both.global_shuffle(1))) == sorted(2 * GOOD)


@dataclass(frozen=True)
class BuiltIn(NumberBatches):
    compression_type: str | None = None


def test_a_format_of_our_own_is_stored_without_code():
    Path("a.num").write_bytes(content(range(3)))
    with patch.dict(kinds.RECORDS), patch.dict(kinds.RECORD_NAMES):
        kinds.record("built_in", BuiltIn)
        assert numbers(hr.Dataset.from_json(from_files("a.num", BuiltIn("")).to_json())) == [
            0,
            1,
            2,
        ]


def test_an_outage_is_not_a_bad_row_even_if_the_source_hides_it(monkeypatch):
    def down(*_):
        raise hr.StoreError("the store is down")

    class Forgiving(Numbers):
        def __getitem__(self, row):
            try:
                return super().__getitem__(row)
            except OSError:
                raise ValueError("bad data") from None

    fsspec.filesystem("memory").pipe(url := f"memory://{os.urandom(4).hex()}", content(range(5)))
    monkeypatch.setattr("headrace._storage.files.File.read_into", down)
    with pytest.raises(hr.StoreError, match="is down"):
        list(from_files(url, Rows(Forgiving)).ignore_errors())


def test_check_format_ends_at_an_error_of_the_format_itself():
    Path("a.num").write_bytes(content(range(5)))
    with pytest.raises(hr.SpecError, match="in OneTooFew"):
        check_format(partial(from_files, format=OneTooFew()), "a.num")
    changing = Lines(lambda line: (line,) if line == b"002" else line)
    with pytest.raises(AssertionError, match="the same tuples and keys"):
        check_format(partial(from_files, format=changing), "a.num")


def test_a_folder_keeps_its_json_files():
    Path("notes").mkdir()
    for name, text in {"a.json": "1", "b.txt": "22", "README.md": "333"}.items():
        Path("notes", name).write_text(text)
    for format in Lines(len), hr.formats.WholeFile(len):
        assert list(from_files("notes", format)) == [1, 2]


class Dicts(Records):
    def decode_batch(self, records):
        return [{"n": int(line) / 10} for line in records]


def test_an_output_signature_keeps_the_digits_of_floats():
    Path("a.num").write_bytes(content([1, 2]))
    signature = {"n": hr.TensorSpec((), np.float64)}
    for format in Dicts(), Lines(lambda line: {"n": int(line) / 10}):
        dataset = from_files("a.num", format, output_signature=signature)
        assert dataset.element_spec == signature
        assert dataset.batch(2).get_single_element()["n"].tolist() == [0.1, 0.2]
        check_format(partial(from_files, format=format), "a.num")
    Path("a.bin").write_bytes(bytes([2, 1, 2]))
    rows = from_files("a.bin", Pairs(), output_signature=signature)
    assert [(row["n"], row["n"].dtype) for row in rows] == [(1, np.float64), (2, np.float64)]


def test_a_dict_from_getitems_is_not_taken_for_its_keys():
    class ByColumn(Numbers):
        def __getitems__(self, rows):
            return {"n": rows}

    Path("a.num").write_bytes(content([7]))
    with pytest.raises(hr.SpecError, match="not a dict"):
        list(from_files("a.num", Rows(ByColumn)))
