from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from arrow.tables import LEAVES, random_table, random_type, write
from parquet.test_types import TYPES, exact, objects
from tiers import first

import headrace as hr
from headrace._formats.ipc.catalog import ArrowCatalog

CODECS = [None, "lz4", "zstd"]
AS_TEXT = {
    "string": "é",
    "large string": "a",
    "string view": "a",
    "dictionary": "a",
    "large list": objects("a"),
    "structs": {"a": np.array([1], np.int16), "b": objects("x")},
    "map": {"key": objects("k"), "value": np.array([1], np.int16)},
}


def stored(files):
    catalog = ArrowCatalog(files)
    batches = [b for group in catalog.groups for b in catalog.read(group, None, None, 500)]
    for batch in batches:
        batch.validate(full=True)
    return [row for batch in batches for row in batch.to_pylist()]


def assert_shuffles(dataset):
    rows = list(map(exact, dataset))
    order = hr.Dataset.range(len(rows)).global_shuffle(3)
    assert list(map(exact, dataset.global_shuffle(3))) == [rows[at] for at in order]


@pytest.mark.parametrize("name", TYPES)
def test_each_type_is_as_from_parquet_but_text_is_str(name):
    kind, given, expected = TYPES[name]
    expected = AS_TEXT.get(name, expected)
    dataset = hr.ArrowDataset(write({"x": pa.array([given] * 3 + [None, given], kind)}, rows=2))
    assert [exact(r["x"]) for r in dataset] == list(map(exact, [expected] * 3 + [None, expected]))
    assert_shuffles(dataset)


@pytest.mark.parametrize("seed", first(24, range(600)))
def test_random_tables_have_the_values_that_pyarrow_wrote(seed, small_groups):
    chance = Random(seed)
    types = list(LEAVES) if seed < 3 else [random_type(chance, 3) for _ in range(4)]
    tables = [random_table(chance, types, chance.randint(1, 40)) for _ in range(2)]
    for at, table in enumerate(tables):
        rows, stream = chance.choice([1, 7, 100]), chance.random() < 0.5
        write(table, f"t/{at}.arrow", rows, stream, compression=CODECS[seed % 3])
    assert stored("t") == [row for table in tables for row in table.to_pylist()]
    assert_shuffles(hr.ArrowDataset("t"))


def encoded(indices, values, nested=False):
    array = pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), pa.array(values, "str"))
    if nested:
        lists = pa.ListArray.from_arrays(range(len(array) + 1), array)
        array = pa.DictionaryArray.from_arrays(pa.array(range(len(array))), lists)
    return pa.record_batch({"x": array, "y": array})


@pytest.mark.parametrize("compression", CODECS)
@pytest.mark.parametrize("kind", ["file", "stream", "nested"])
def test_dictionaries_grow_by_deltas_and_are_replaced_in_streams(kind, compression):
    steps = [([0, 1], ["a", "b"]), ([2, None, 0], ["a", "b", "c"]), ([3, 4], [*"abcd", None])]
    if kind != "file":
        steps += [([0], ["z"]), ([1, 0], ["z", "y"]), ([None], [])]
    batches = [encoded(*step, kind == "nested") for step in steps]
    options = {"emit_dictionary_deltas": kind != "nested", "compression": compression}
    path = write(batches, stream=kind != "file", **options)
    if kind == "stream":
        with pa.ipc.open_stream(path) as reader:
            assert reader.read_all()
            assert reader.stats.num_dictionary_deltas
    assert stored([path, path]) == [row for batch in batches for row in batch.to_pylist()] * 2
    assert_shuffles(hr.ArrowDataset([write([encoded([0], ["q"], kind == "nested")], "b"), path]))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("compression", CODECS)
def test_the_framing_and_metadata_of_old_releases(stream, compression):
    table = pa.table({"x": [[1], None, [2, 3]], "text": ["a", "b", None]})
    old = {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}
    assert stored(write(table, "a", 2, stream, compression=compression, **old)) == table.to_pylist()


def test_a_column_of_an_unsupported_type_is_named_and_the_others_are_read():
    kinds = pa.array([0, 1], pa.int8())
    odd = {
        "union": pa.UnionArray.from_sparse(kinds, [pa.array([1, 2]), pa.array(["a", "b"])]),
        "runs": pa.RunEndEncodedArray.from_arrays([2], ["a"]),
        "span": pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval()),
        "twice": pa.StructArray.from_arrays([kinds, kinds], ["a", "a"]),
    }
    path = write(odd | {"text": ["a", "b"]})
    for name in odd:
        with pytest.raises(hr.FormatError, match=rf"'{name}' has the type .* columns="):
            list(hr.ArrowDataset(path, columns=[name]))
    assert list(hr.ArrowDataset(path, columns=["text"])) == [{"text": "a"}, {"text": "b"}]


def test_types_of_no_width():
    table = pa.table(
        {
            "bytes": pa.array([b"", None], pa.binary(0)),
            "list": pa.array([[], None], pa.list_(pa.int8(), 0)),
            "struct": pa.array([{}, None], pa.struct([])),
        }
    )
    assert stored(write(table)) == table.to_pylist()
    assert_shuffles(hr.ArrowDataset("a.arrow"))


def test_text_is_filled_filtered_and_batched_as_str():
    write({"word": ["é", None, "b"], "words": [["a", None], None, ["b"]]}, "t/town=Troy/a.arrow")
    rows = hr.ArrowDataset("t", fill_value="?", filters=[("word", "not in", ["b"])])
    batch = next(iter(rows.padded_batch(2)))
    assert {name: column.tolist() for name, column in batch.items()} == {
        "town": ["Troy", "Troy"],
        "word": ["é", "?"],
        "words": [["a", "?"], ["", ""]],
    }


def test_the_nan_of_pandas_comes_back():
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"x": [1, np.nan], "kind": pandas.Categorical(["a", "b"])}).to_feather("a")
    batch = next(iter(hr.ArrowDataset("a").batch(2)))
    np.testing.assert_equal(batch, {"x": [1, np.nan], "kind": objects("a", "b")})


def test_what_polars_writes():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"text": ["a", None, "b" * 20], "list": [["c" * 13], [], None]})
    frame = frame.with_columns(kind=polars.col("text").cast(polars.Categorical))
    frame.write_ipc("a", compression="zstd")
    frame.write_ipc("b")
    frame.write_ipc_stream("c", compression="lz4")
    assert stored(["a", "b", "c"]) == frame.to_dicts() * 3
