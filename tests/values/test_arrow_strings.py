"""`as_arrow_iterator` gives what `iter` does, with Arrow arrays for the strings."""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._core import nests, spans
from headrace._core.settings import tuned

ROWS = [{"n": n, "text": "é" * (n % 9) + "x" * (n % 7 * 90) + "."} for n in range(200)]


@pytest.fixture(params=["lines", "json", "parquet", "csv"])
def source(request, tmp_path):
    path = tmp_path / f"rows.{request.param}"
    if request.param == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=64)
        return hr.ParquetDataset(path)
    if request.param == "csv":
        path.write_text("n,text\n" + "".join(f"{r['n']},{r['text']}\n" for r in ROWS), "utf-8")
        return hr.CsvDataset(path)
    path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return (hr.JsonDataset if request.param == "json" else hr.TextLineDataset)(path)


def plain(batch):
    def listed(leaf):
        if isinstance(leaf, pa.Array):
            leaf.validate(full=True)
            return "strings", leaf.to_pylist()
        return "strings" if leaf.dtype == object else leaf.dtype, leaf.tolist()

    return nests.map_leaves(listed, batch)


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds.batch(16),
        lambda ds: ds.batch(7, drop_remainder=True).skip(2).repeat(2).take(40).prefetch(2),
        lambda ds: ds.shuffle(30, 0, False).batch(16).enumerate(),
        lambda ds: ds.batch(16).cache().map(lambda batch: batch),
        lambda ds: ds.batch(16).shard(2, 1),
    ],
)
def test_the_values_and_states_are_those_of_iter(source, build, block_bytes):
    dataset = build(source)
    expected = list(map(plain, dataset))
    with tuned(block_bytes=block_bytes), dataset.as_arrow_iterator() as batches:
        found = [next(batches), next(batches)]
        state = batches.state_dict()
        found += batches
    assert list(map(plain, found)) == expected
    assert not any(getattr(leaf, "dtype", None) == hr.string for leaf in nests.leaves(tuple(found)))
    for resumed in (iter(dataset), dataset.as_arrow_iterator()):
        resumed.load_state_dict(state)
        assert list(map(plain, resumed)) == expected[2:]


def test_no_object_is_made_for_a_string(source, monkeypatch):
    batches, made = source.batch(16).take(99).prefetch(2), []
    assert batches.element_spec

    def counted(make, *arguments):
        made.extend(arguments[-1])
        make(*arguments)

    for name in ("make_bytes", "make_texts"):
        monkeypatch.setattr(spans, name, partial(counted, getattr(spans, name)))
    assert len(list(batches.as_arrow_iterator())) == 13
    assert len(made) <= 1  # JSON's first record tells the order of the keys.
    assert len(list(batches)) == 13
    assert len(made) >= len(ROWS)


def test_none_is_a_null_and_other_objects_stay():
    rows = np.array([["a", None], [b"b", b""], [[1], "c"]], object)
    texts, data, mixed = hr.Dataset.range(3).map(lambda n: rows[n]).as_arrow_iterator()
    assert texts.equals(pa.array(["a", None], pa.large_string()))
    assert data.equals(pa.array([b"b", b""], pa.large_binary()))
    assert mixed.tolist() == [[1], "c"]


def test_a_batch_of_nulls_and_a_lone_surrogate(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"t": "a"}\n{"t": null}\n{"t": "\\ud83d"}\n')
    batches = hr.JsonDataset(tmp_path / "a.jsonl").batch(1).as_arrow_iterator()
    assert [next(batches)["t"].to_pylist() for _ in range(2)] == [["a"], [None]]
    with pytest.raises(hr.SpecError, match=r"field \['t'\] has '\\ud83d', half of"):
        next(batches)
