import gzip
import random

import pytest
from compressors import COMPRESSORS
from records.wire import outcomes

import headrace as hr
from headrace._core.settings import tuned
from headrace.testing import check_format

RECORDS = [bytes([n, 255 - n, 10, 0, 0]) for n in range(12)]


@pytest.fixture
def files(tmp_path):
    data = b"HEADER!" + b"".join(RECORDS) + b"the footer."
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "b.gz").write_bytes(gzip.compress(data))
    return [tmp_path / "a", tmp_path / "b.gz"]


def test_any_sizes_in_any_blocks_and_shares(tmp_path):
    rng = random.Random(0)
    for _ in range(80):
        size, header, footer = rng.randint(1, 30), rng.choice([0, 1, 45]), rng.choice([0, 2, 70])
        records = [rng.randbytes(size) for _ in range(rng.randrange(12))]
        data = bytes(header) + b"".join(records) + bytes(footer)
        suffix = rng.choice(["", "", ".gz", ".zst"])
        (path := tmp_path / f"data{suffix}").write_bytes(COMPRESSORS.get(suffix, bytes)(data))
        dataset = hr.FixedLengthRecordDataset([path, path], size, header, footer)
        with tuned(block_bytes=rng.choice([3, 32, 1 << 20])):
            assert [record for batch in dataset.batch(5) for record in batch] == 2 * records
            assert [r for index in range(3) for r in dataset.partition(3, index)] == 2 * records
            assert sorted(dataset.shuffle_splits(0, split_bytes=17)) == sorted(2 * records)


def test_one_file_is_split(files):
    dataset = hr.FixedLengthRecordDataset(files[0], 5, 7, 11)
    assert [len(list(dataset.partition(3, index))) for index in range(3)] == [4, 5, 3]
    assert list(dataset.shuffle_splits(seed=0, split_bytes=10)) != RECORDS


def test_takes_the_arguments_of_tf_data(tmp_path):
    (path := tmp_path / "data").write_bytes(gzip.compress(b"aabb"))
    for dataset in (
        hr.FixedLengthRecordDataset(path, 2, None, None, 1 << 20, "GZIP", 2, "name"),
        hr.FixedLengthRecordDataset(filenames=[path], record_bytes=2, compression_type="GZIP"),
    ):
        assert list(dataset) == list(hr.Dataset.from_json(dataset.to_json())) == [b"aa", b"bb"]
    assert b"".join(hr.FixedLengthRecordDataset(path, 1)) == b"aabb"


@pytest.mark.parametrize(
    ("sizes", "told"),
    [
        ((), "record_bytes must be an integer"),
        ((0,), "record_bytes must be 1 or more"),
        ((2**30 + 1,), "record_bytes must be at most"),
        ((1, -1), "header_bytes must be 0 or more"),
        ((1, 0, 1.5), "footer_bytes must be an integer"),
    ],
)
def test_bad_sizes(sizes, told):
    with pytest.raises(hr.HeadraceError, match=told):
        hr.FixedLengthRecordDataset("data", *sizes)


@pytest.mark.parametrize("block", [8, 1 << 20])
def test_a_body_that_is_not_whole_records(files, block):
    with tuned(block_bytes=block):
        plain, *records, packed = outcomes(hr.FixedLengthRecordDataset(files, 5, 7, 13))
    assert records == RECORDS[:11]
    for message, path in zip((plain, packed), files, strict=True):
        assert message.startswith(f"{path}: record 11 (counting from 0), at byte 62: it has only 3")


def test_a_file_shorter_than_its_header_and_footer(files):
    messages = outcomes(hr.FixedLengthRecordDataset(files, 5, 70, 9))
    assert ["has 78 bytes, too few for header_bytes=70" in m for m in messages] == [True, True]


def test_a_cut_compressed_stream_names_the_record(files):
    files[1].write_bytes(files[1].read_bytes()[:-4])
    *records, message = outcomes(hr.FixedLengthRecordDataset(files[1], 5, 7, 11))
    assert records == RECORDS
    assert message.startswith(f"{files[1]}: record 12 (counting from 0), at byte 67:")


def test_each_way_of_reading_agrees(files):
    for chosen in files, files[:1]:
        check_format(lambda paths: hr.FixedLengthRecordDataset(paths, 5, 7, 11), chosen)
