"""`CsvDataset` and `make_csv_dataset` of `compat.tfdata`, beside tf.data's."""

import gzip

import numpy as np
import pytest
from tensorflow_parity.libraries import tf
from tensorflow_parity.test_tfdata import same

import headrace as hr
from headrace.compat import tfdata

TABLE = (
    "id,a b,big,ratio,wide,note,none\n"
    '1, 2,3,0.1,1e39, padded ,\n2,,4294967296,,1,"a,""b""\nc",\n'
    ",,,,,,\n3,?,5,7,2,NA,\n4,5,6,?,3,?,\n"
)


@pytest.mark.parametrize(
    ("text", "defaults", "options", "raises"),
    [
        (b"1,2.5,a\r\n,,\r\n 3, 4 , b \r\n", [[7], [-0.0], ["x"]], {}, False),
        (b'a,b\n1,"x\ny"\n', [tf.int64, tf.string], {"header": True}, False),
        (b'"a";NA\nNA;\xff\n', ["d", "e"], {"field_delim": ";", "use_quote_delim": False}, False),
        (b"NA,1\n2,NA\n", [[np.inf], tf.constant([2**60 + 1])], {"na_value": "NA"}, False),
        (b"1,2,3,\n4,5,6,\n", [0, ""], {"select_cols": [1, 3]}, False),
        (b"1,2,3\n4,5,6\n", [tf.constant([], tf.float64)], {"exclude_cols": [0, 2]}, False),
        (b"1\n\n2\n", [[9]], {}, False),
        (b"", [[9]], {}, False),
        (b"1,a\n,b\n", [tf.float32, tf.string], {}, True),
        (b"1,a\n2,\n", [tf.int32, tf.string], {}, True),
        (b"1\nNA\n", [0.0], {}, True),
        (b"1\n1.5\n", [0], {}, True),
        (b"1,2\n1,2,3\n", [0, 0], {}, True),
        (b"1,2,3\n", [0, 0], {}, True),
    ],
    ids=range(14),
)
def test_rows(tmp_path, text, defaults, options, raises):
    (path := tmp_path / "a.csv").write_bytes(text)
    same(lambda d, e: e.CsvDataset([str(path)] * 2, defaults, **options), raises=raises)


@pytest.fixture
def tables(tmp_path):
    for n in range(3):
        (tmp_path / f"{n}.csv").write_text(TABLE.replace("\n1,", f"\n{n}0,"))
        (tmp_path / f"{n}.gz").write_bytes(gzip.compress(TABLE.encode()))
    return f"{tmp_path}/*.csv"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_epochs": 2, "na_value": "?", "label_name": "id"},
        {"num_epochs": 1, "select_columns": ["note", 0], "num_parallel_reads": 2},
        {"num_epochs": 1, "column_names": list("abcdefg"), "num_rows_for_inference": None},
        {"num_epochs": 1, "column_names": list("abcdefg"), "header": False},
        {"num_epochs": 1, "num_rows_for_inference": 1, "ignore_errors": True},
        {"num_epochs": 1, "select_columns": [0, 2], "column_defaults": [-1.0, "none"]},
        {"num_epochs": 1, "compression_type": "GZIP"},
    ],
)
@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:tensorflow")
def test_batches(tables, options):
    pattern = tables.replace(".csv", ".gz") if "compression_type" in options else tables
    same(lambda d, e: e.make_csv_dataset(pattern, 4, shuffle=False, **options), cardinality=False)


def test_shuffled_batches_have_each_row_once_an_epoch(tables):
    def ids(**options):
        made = tfdata.experimental.make_csv_dataset(tables, 15, num_epochs=2, **options)
        return [batch["id"].tolist() for batch in made]

    one, other = ids(shuffle_seed=1)
    assert sorted(one) == sorted(other) == sorted(ids(shuffle=False)[0])
    assert ids(shuffle_seed=1) == [one, other] != [one, one]


def test_errors_name_the_file_and_the_cause(tables, tmp_path):
    with pytest.raises(hr.FormatError, match=r"0\.csv:3: in column 'big', .* is no int32"):
        list(
            tfdata.experimental.make_csv_dataset(tables, 1, shuffle=False, num_rows_for_inference=1)
        )
    (tmp_path / "3.csv").write_text(TABLE.replace("id,a b", "a b,id"))
    with pytest.raises(hr.FormatError, match=r"3\.csv: it has the header"):
        tfdata.experimental.make_csv_dataset(tables, 1)


@pytest.mark.parametrize("top", ["\ufeffa,b", "\na,b", "sep=,\na,b", 'a,"b\n"'])
def test_the_header_is_never_a_row(tmp_path, top):
    (path := tmp_path / "a.csv").write_text(f"{top}\nx,y\n")
    (batch,) = tfdata.experimental.make_csv_dataset(path, 9, num_epochs=1)
    assert {key.strip(): cells.tolist() for key, cells in batch.items()} == {
        "a": [b"x"],
        "b": [b"y"],
    }


def test_another_delimiter_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("a;b\n1;2\n")
    with pytest.raises(hr.FormatError, match="';' seems to separate the names"):
        tfdata.experimental.make_csv_dataset(path, 9)
