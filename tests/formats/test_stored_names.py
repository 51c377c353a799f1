"""States and offset indexes hold the class names of formats, so those can never change."""

import os
from pathlib import Path

import pytest

import headrace as hr
from headrace._plan.random_state import hashed
from headrace._plan.state import stages_of

from_files = hr.Dataset.from_files


class Batched(hr.formats.Stream):
    pass


@pytest.mark.parametrize(
    ("dataset", "stages"),
    [
        (hr.TextLineDataset("a"), ["read_files(format=LineFormat())"]),
        (hr.TFRecordDataset("a"), ["read_files(format=TFRecordFormat())"]),
        (
            hr.FixedLengthRecordDataset("a", 2),
            ["read_files(format=FixedLengthFormat(record_bytes=2))"],
        ),
        (hr.TableDataset("a"), ["read_files(format=TableFormat())"]),
        (hr.CsvDataset("a"), ["read_csv(format=CsvFormat())"]),
        (hr.ParquetDataset("a"), ["read_columns(format=ParquetFormat())"]),
        (hr.NpyDataset("a"), ["read_arrays(format=NpyFormat())"]),
        (hr.Hdf5Dataset("a"), ["read_arrays(format=Hdf5Format())"]),
        (hr.TokenDataset("a", 2), ["read_arrays(format=TokenFormat(length=2, stride=2))"]),
        (hr.CarbonDataset("a"), ["read_columns(format=CarbonFormat())"]),
        (
            from_files("a", hr.formats.Lines(len, skip_blank=True)),
            [
                "read_files(format=FramedRecords(format=NonBlankLineFormat()))",
                "decode_records(format=<Lines>, decoder='Lines(len)')",
            ],
        ),
        (
            from_files("a", hr.formats.WholeFile(len)),
            [
                "read_files(format=RowNumbers(format=<WholeFile>))",
                "decode_records(format=<WholeFile>, decoder='WholeFile(len)')",
            ],
        ),
        (
            from_files("a", Batched()),
            [
                "read_files(format=StreamBatches(format=<Batched>))",
                "decode_records(format=<Batched>, decoder='Batched')",
            ],
        ),
    ],
)
def test_the_stages_in_a_state(dataset, stages):
    assert stages_of(dataset._node) == stages


@pytest.mark.parametrize(
    ("reader", "key"),
    [
        (hr.TextLineDataset, "LineFormat"),
        (hr.TFRecordDataset, "TFRecordFormat"),
        (lambda path: from_files(path, hr.formats.Lines(len)), "LineFormat"),
        (
            lambda path: from_files(path, hr.formats.Lines(len, skip_blank=True)),
            "NonBlankLineFormat",
        ),
    ],
)
def test_the_name_of_an_offset_index(reader, key):
    Path("a").write_text("one\n")
    len(reader("a").global_shuffle())
    name = hashed(ascii([[os.path.abspath("a")], None, key]).encode())
    assert os.listdir("cache/offsets") == [f"{name:016x}.offsets"]
