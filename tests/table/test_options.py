import pickle
from dataclasses import fields

import numpy as np
import pytest

import headrace as hr
from headrace._core.specs import TensorSpec
from headrace._formats.table.reader import TableFormat


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"usecols": [1]}, "usecols.*columns"),
        ({"skiprows": 1}, "skiprows.*skip_rows"),
        ({"offset": 1}, "offset"),
        ({"columns": []}, "columns"),
        ({"columns": [True]}, "columns"),
        ({"columns": {1, 2}}, "columns"),
        ({"columns": range(10**12)}, "columns"),
        ({"columns": "a", "header": False}, "header"),
        ({"dtype": str}, "dtype"),
        ({"dtype": ">f4"}, "dtype"),
        ({"dtype": "nothing"}, "dtype"),
        ({"delimiter": ""}, "delimiter"),
        ({"delimiter": "-"}, "delimiter"),
        ({"delimiter": ",", "decimal": ","}, "decimal"),
        ({"delimiter": ",", "widths": [1]}, "widths"),
        ({"delimiter": "€", "encoding": "latin-1"}, "encoding"),
        ({"comments": ""}, "comments"),
        ({"comments": ";", "delimiter": ";"}, "comments"),
        ({"skip_rows": -1}, "skip_rows"),
        ({"max_rows": 1.5}, "max_rows"),
        ({"header": 0}, "header"),
        ({"decimal": ";"}, "decimal"),
        ({"na_values": [None]}, "na_values"),
        ({"na_values": "?", "dtype": np.int32}, "fill_value"),
        ({"na_values": "?", "dtype": np.uint8, "fill_value": -1}, "fill_value"),
        ({"na_values": "?", "fill_value": 1e39}, "fill_value"),
        ({"widths": 11}, "widths"),
        ({"widths": [0]}, "widths"),
        ({"fortran": "yes"}, "fortran"),
        ({"encoding": "hex"}, "encoding"),
        ({"compression_type": "rar"}, "compression_type"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_wrong_option_is_named(options, says):
    with pytest.raises(hr.HeadraceError, match=says):
        TableFormat.of(**options)


def test_options_are_normalised_and_survive_rebuilding():
    format = TableFormat(
        columns=np.array([2, 0]),
        dtype="bfloat16",
        delimiter=", ",
        comments=None,
        na_values=[-999, " ? "],
        fill_value=np.float32("nan"),
        encoding="UTF8",
        compression_type="gzip",
    )
    assert (format.columns, format.comments, format.na_values) == ((2, 0), (), ("-999", "?"))
    assert (format.delimiter, format.encoding, format.compression) == (",", "utf-8", "GZIP")
    assert format.spec == TensorSpec((2,), format.dtype)
    rebuilt = TableFormat(**{field.name: getattr(format, field.name) for field in fields(format)})
    assert rebuilt == format
    assert hash(rebuilt) == hash(format)
    assert repr(pickle.loads(pickle.dumps(format))) == repr(format)


def test_an_integer_fill_is_exact(write):
    table = hr.read_table(write("1 ?"), dtype=np.uint64, na_values="?", fill_value=2**64 - 1)
    assert table.tolist() == [[1, 2**64 - 1]]


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        hr.read_table(tmp_path / "gone")
