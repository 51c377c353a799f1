import gzip
import os
import pickle
import random
import re
import threading
import tracemalloc
import zlib
from itertools import accumulate

import pytest
from compressors import COMPRESSORS
from records.wire import crc32c, framed, header, mutated, outcomes

import headrace as hr
from headrace._core.settings import tuned
from headrace._kernel import records as kernel
from headrace.testing import assert_resumes, check_format

RECORDS = [b"a", b"", b"ends in zeros\0\0", framed(b"inner"), bytes(range(40)), b"", b"\0", b"z"]
DATA = framed(*RECORDS)
OFFSETS = [0, *accumulate(len(record) + 16 for record in RECORDS)]
BLOCKS = [1, 13, 64, 1 << 20]


@pytest.fixture
def saved(tmp_path):
    def save(data, name="data.tfrecord"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


def names(message, path, number):
    return message.startswith(
        f"{path}: record {number} (counting from 0), at byte {OFFSETS[number]}:"
    )


def test_the_reference_has_the_published_values():
    assert crc32c(b"123456789") == 0xE3069283
    assert framed(b"a") == bytes.fromhex("0100000000000000 0175de41 61 786ee428")


@pytest.mark.parametrize("portable", [False, True])
def test_checksums_of_every_length(portable):
    noise = random.Random(0).randbytes(5000)
    records = [noise[:size] for size in (*range(140), *range(760, 850), 1535, 1544, 2400, 5000)]
    data = framed(*records)
    assert b"".join(kernel.frame(record, portable) for record in records) == data
    starts, ends, damaged, bad_length = kernel.scan(data, 5000, portable)
    assert [data[start:end] for start, end in zip(starts, ends, strict=True)] == records
    assert (damaged, bad_length) == ([], False)
    assert kernel.scan(flipped(data, len(data) - 99), 5000, portable)[2] == [len(records) - 1]


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("suffix", ["", *COMPRESSORS])
def test_reads(saved, suffix, block):
    path = saved(COMPRESSORS.get(suffix, bytes)(DATA), f"data{suffix}")
    with tuned(block_bytes=block):
        assert list(hr.TFRecordDataset(path)) == RECORDS
        batches = hr.TFRecordDataset([path, saved(b"", "empty"), path]).batch(5)
        assert [record for batch in batches for record in batch] == 2 * RECORDS


def test_takes_the_arguments_of_tf_data(saved):
    path = saved(zlib.compress(DATA))
    assert list(hr.TFRecordDataset(path, "ZLIB", 1 << 20, hr.AUTOTUNE, "name")) == RECORDS
    paths = hr.Dataset.list_files(str(path))
    assert list(hr.TFRecordDataset(filenames=paths, compression_type="ZLIB")) == RECORDS
    assert hr.TFRecordDataset("absent").element_spec == hr.TensorSpec((), hr.string)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_url(suffix):
    with hr.TFRecordWriter(url := f"memory://records/data{suffix}", storage_options={}) as writer:
        for record in RECORDS:
            writer.write(record)
    with tuned(block_bytes=50):
        assert list(hr.TFRecordDataset(url, storage_options={})) == RECORDS
        assert b"".join(hr.FixedLengthRecordDataset(url, 1, storage_options={})) == DATA


def test_reads_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[DATA])
    writer.start()
    assert list(hr.TFRecordDataset(pipe)) == RECORDS
    writer.join()


def test_a_first_length_that_spells_the_mark_of_gzip(saved):
    record = bytes(0x088B1F)
    assert list(hr.TFRecordDataset(saved(kernel.frame(record)))) == [record]


@pytest.mark.parametrize(
    ("data", "told"),
    [
        (
            gzip.compress(DATA, mtime=0)[:10],
            "starts as gzip data does, but is damaged or cut short",
        ),
        (zlib.compress(DATA), 'compression_type="ZLIB"'),
        (zlib.compress(b""), 'compression_type="ZLIB"'),
        (b"x,y\n1,2\n3,4\n5,6\n", "not a TFRecord file"),
        (bytes(64), "not a TFRecord file"),
    ],
)
def test_another_format_is_named(saved, data, told):
    with pytest.raises(hr.FormatError, match=told):
        list(hr.TFRecordDataset(saved(data)))


@pytest.mark.parametrize(("suffix", "block"), [("", 37), ("", 1 << 20), (".gz", 50)])
def test_every_damaged_byte_and_every_cut(saved, suffix, block):
    pack = COMPRESSORS.get(suffix, bytes)
    for at in range(len(DATA)):
        number = sum(offset <= at for offset in OFFSETS) - 1
        in_header = at - OFFSETS[number] < 12
        with tuned(block_bytes=block, threads=1):
            path = saved(pack(flipped(DATA, at)), f"data{suffix}")
            found = outcomes(hr.TFRecordDataset(path))
            assert names(found.pop(number), path, number)
            assert found == RECORDS[:number] + ([] if in_header else RECORDS[number + 1 :])

            found = outcomes(hr.TFRecordDataset(saved(pack(DATA[:at]), path.name)))
            if at not in OFFSETS:
                assert names(found[-1], path, number)
                assert "cut short" in found.pop()
            assert found == RECORDS[:number]


def test_mutations_never_give_a_wrong_record(saved):
    rng = random.Random(0)
    for _ in range(250):
        data = mutated(rng, DATA)
        with tuned(block_bytes=rng.choice([29, 1 << 20]), threads=1):
            found = outcomes(hr.TFRecordDataset(saved(data)))
        assert all(isinstance(f, str) or f == r for f, r in zip(found, RECORDS, strict=False))
        assert any(isinstance(item, str) for item in found) or framed(*found) == data


def test_ignore_errors_loses_one_record_or_the_rest_of_one_file(saved):
    bad_data = saved(flipped(flipped(DATA, OFFSETS[2] + 12), OFFSETS[3] + 12), "a")
    bad_length = saved(flipped(DATA, OFFSETS[4]), "b")
    files = [bad_data, bad_length, saved(DATA[:-1], "c"), saved(DATA, "d")]
    expected = RECORDS[:2] + RECORDS[4:] + RECORDS[:4] + RECORDS[:-1] + RECORDS
    assert list(hr.TFRecordDataset(files).ignore_errors()) == expected


def test_a_cut_compressed_stream_names_the_record(saved):
    records = [random.Random(n).randbytes(84) for n in range(50)]
    *whole, message = outcomes(
        hr.TFRecordDataset(saved(gzip.compress(framed(*records), mtime=0)[:2000], "a.gz"))
    )
    assert 0 < len(whole) < 50
    assert whole == records[: len(whole)]
    assert re.search(
        rf"a.gz: record {len(whole)} .*at byte {100 * len(whole)}:.*cut short", message
    )


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("length", "told"),
    [(2**30, "cut short"), *((n, "limit is 1,073,741,824") for n in (2**30 + 1, 2**63, 2**64 - 1))],
)
def test_a_huge_length_allocates_nothing(saved, suffix, length, told):
    data = framed(b"a") + header(length) + bytes(1000)
    dataset = hr.TFRecordDataset(saved(COMPRESSORS.get(suffix, bytes)(data), f"data{suffix}"))
    outcomes(dataset)  # The first pass imports what it needs.
    tracemalloc.start()
    try:
        first, message = outcomes(dataset)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
    assert first == b"a"
    assert re.search(f"record 1 .*at byte 17:.*{told}", message)


def test_each_way_of_reading_agrees(saved):
    files = [
        saved(flipped(DATA, OFFSETS[2] + 12), "a"),
        saved(gzip.compress(DATA[: OFFSETS[3]]), "b.gz"),
        saved(DATA[: OFFSETS[3] + 5], "c"),
    ]
    check_format(hr.TFRecordDataset, files)
    dataset = hr.TFRecordDataset(files).shuffle_splits(seed=1, split_bytes=100)
    with tuned(block_bytes=20):
        assert_resumes(dataset.ignore_errors().batch(3))


def test_resuming_does_not_read_what_it_skips(saved):
    path = saved(flipped(DATA, OFFSETS[7] + 12))
    with tuned(block_bytes=20), iter(hr.TFRecordDataset(path)) as first:
        assert [next(first) for _ in range(6)] == RECORDS[:6]
        state = first.state_dict()
    before = path.stat()
    with path.open("r+b") as file:
        file.write(bytes(OFFSETS[5]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with iter(hr.TFRecordDataset(path)) as second:
        second.load_state_dict(state)
        assert next(second) == RECORDS[6]
        with pytest.raises(hr.FormatError) as raised:
            next(second)
    assert names(str(raised.value), path, 7)


def test_files_are_dealt_and_shuffled_whole(saved):
    contents = [[b"%d-%d" % (file, n) for n in range(3 + file)] for file in range(6)]
    dataset = hr.TFRecordDataset([saved(framed(*c), str(n)) for n, c in enumerate(contents)])
    shares = [list(dataset.partition(4, index)) for index in range(4)]
    assert all(shares)
    assert [record for share in shares for record in share] == list(dataset)
    mixed = list(dataset.shuffle_splits(seed=0, split_bytes=16))
    assert mixed != list(dataset)
    assert sorted(mixed, key=lambda record: record[0]) == list(dataset)


def test_the_plan_is_stored(saved):
    dataset = hr.TFRecordDataset(saved(gzip.compress(DATA)), "GZIP")
    assert list(hr.Dataset.from_json(dataset.to_json())) == RECORDS
    assert list(pickle.loads(pickle.dumps(dataset))) == RECORDS
