import json
import pickle
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from json_lines.records import LAYOUTS, plain, varied, write

import headrace as hr
from headrace._core.settings import tuned
from headrace._core.spans import Spans
from headrace._formats.json.format import JsonFormat
from headrace.testing import assert_resumes, check_format

sys.path.append(str(Path(__file__).parents[2]))

from fuzz.json_lines import Fuzzer


def outcomes(dataset):
    found = []
    with iter(dataset) as rows:
        while True:
            try:
                found.append(plain(next(rows)))
            except hr.FormatError as error:
                found.append(str(error))
            except StopIteration:
                return found


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_records_at_any_block_size(name, layout):
    dataset = hr.JsonDataset(write(name, rows := varied(30), layout))
    for size in 3, 700, 1 << 20:
        with tuned(block_bytes=size, threads=1 + (size > 3)):
            assert plain(list(dataset)) == rows


@pytest.mark.parametrize(
    ("name", "layout", "columns"),
    [
        ("a.json", "Windows", None),
        ("a.json", "array", ["ids", "meta.lang"]),
        ("a.gz", "lines", None),
    ],
)
def test_check_format_with_a_bad_record(name, layout, columns):
    text = LAYOUTS[layout](varied(60)).replace('"id": 20,', '"id": 020,').encode()
    files = [write(name, text), write("b.jsonl", varied(5))]
    check_format(lambda files: hr.JsonDataset(files, columns=columns), files)


def test_mutants_give_what_json_loads_does():
    refused = 0
    for seed in range(150):
        try:
            Fuzzer().attempt(Random(seed))
        except hr.FormatError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("columns", [None, ["text", "meta.lang", "ids", "messages", "score"]])
def test_the_kernel_takes_the_usual_lines(columns):
    lines = [json.dumps(row).encode() for row in varied(60)]
    ends = np.cumsum(sizes := list(map(len, lines)))
    block, declined = JsonFormat(columns).in_columns(Spans(b"".join(lines), ends - sizes, ends))
    assert declined == ([] if columns else [11])
    assert len(block) == 60 - len(declined)


def test_types():
    text = b'{"i":1,"f":1.0,"b":true,"v":[1,0.5],"e":[],"g":[[1,2],[3]],"h":18446744073709551615}'
    dataset = hr.JsonDataset(write("a.jsonl", text))
    (row,) = dataset
    assert [type(v) for v in row.values()] == [
        np.int64,
        np.float64,
        np.bool_,
        np.ndarray,
        list,
        list,
        int,
    ]
    assert row["v"].dtype == np.float64
    assert dataset.element_spec["v"] == hr.TensorSpec([None], np.float64)
    assert dataset.map(lambda row: row["i"]).element_spec == hr.TensorSpec((), np.int64)


def test_columns_take_paths_and_keys_with_dots():
    rows = [{"a": {"b": 1}}, {"a.b": 2}, {"a": 3}, {"a": {"b": 4}, "a.b": 5}, {}]
    found = hr.JsonDataset(write("a.jsonl", rows), columns=["a.b"])
    assert list(found) == [{"a.b": value} for value in (1, 2, None, 5, None)]


@pytest.mark.parametrize("size", [40, 900, 1 << 20])
@pytest.mark.parametrize("shuffled", [False, True])
def test_batches_do_not_depend_on_blocks(size, shuffled):
    rows = [{k: v for k, v in row.items() if k != "ids"} for row in varied(120)]
    dataset = hr.JsonDataset([write("a.jsonl", rows[:60]), write("b.jsonl", rows[60:])])
    with tuned(block_bytes=size):
        batches = list((dataset.shuffle(20, seed=1) if shuffled else dataset).batch(8))
    assert sum(len(batch["id"]) for batch in batches) == 120
    for batch in batches:
        own = [rows[n] for n in batch["id"]]
        assert (batch["id"].dtype, batch["score"].dtype) == (np.int64, np.float64)
        assert set(batch) == {key for row in own for key in row}
        assert plain(batch.pop("meta")["tags"]) == [row["meta"]["tags"] for row in own]
        assert plain(batch) == {key: [row.get(key) for row in own] for key in batch}
        assert type(batch["messages"][0]) is list


def test_an_integer_that_a_float_would_change_is_not_batched_with_one():
    with pytest.raises(hr.SpecError, match="float64 and int64"):
        list(hr.JsonDataset(write("a.jsonl", [{"x": 2**53 + 1}, {"x": 0.5}])).batch(2))


def test_lists_are_padded_and_ragged():
    dataset = hr.JsonDataset(write("a.jsonl", [{"v": []}, {"v": [1, 2]}, {"v": [0.5]}]))
    assert plain(list(dataset.padded_batch(3))) == [{"v": [[0, 0], [1, 2], [0.5, 0]]}]
    assert next(iter(dataset.ragged_batch(3)))["v"].to_list() == [[], [1, 2], [0.5]]


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_dtypes_and_fill_value(size):
    rows = [
        {"x": 1, "v": [1], "m": [[1, 2]], "h": 2**63},
        {"x": None, "v": [], "m": [[3, 4.5]], "h": 1.0},
    ]
    dtypes = {"x": np.float32, "v": "int16", "m": "float16", "h": np.uint64, "t": str}
    dataset = hr.JsonDataset(write("a.jsonl", rows), dtypes=dtypes, fill_value={"x": -1, "t": ""})
    with tuned(block_bytes=size):
        found = list(hr.Dataset.from_json(dataset.to_json()))
    assert plain(found) == [rows[0] | {"t": ""}, rows[1] | {"x": -1, "t": ""}]
    assert all(row[key].dtype == dtypes[key] for row in found for key in "xvmh")


@pytest.mark.parametrize(
    ("good", "bad", "dtype"),
    [
        *[(1, bad, "int8") for bad in (0.5, 300, "1", float("nan"), 10**400, {"a": 1}, [1, None])],
        ([[1]], [[1], [2, 3]], "int8"),
        (1, 1e300, "float32"),
        (True, 2, bool),
        ("a", 1, str),
    ],
)
def test_a_value_that_its_dtype_cannot_hold_costs_its_row(good, bad, dtype):
    path = write("a.jsonl", [{"x": good}, {"x": bad}, {"x": good}])
    first, error, last = outcomes(hr.JsonDataset(path, dtypes={"x": dtype}))
    assert first == last == {"x": good}
    assert error.startswith("a.jsonl:2: 'x' cannot be")


@pytest.mark.parametrize(
    "options",
    [{"columns": []}, {"columns": ["a"], "dtypes": {"b": int}}, {"dtypes": int}, {"fill_value": 0}],
)
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises((hr.ArgumentError, hr.ArgumentTypeError)):
        hr.JsonDataset("a.jsonl", **options)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize(
    ("line", "told"),
    [
        (b'{"a": 1, "b": [1,]}', "not JSON"),
        (b'{"a": 1, "b": "\xff"}', "not UTF-8"),
        (b'{"a": 1} {"a": 2}', "Extra data"),
        (b"[[1,2],[3]]", "this is a list"),
    ],
)
def test_a_bad_line_is_named_also_where_its_key_was_not_asked_for(name, line, told):
    dataset = hr.JsonDataset(write(name, b'{"a": 0}\n\n%b\n{"a": 3}' % line), columns=["a"])
    for rows in dataset, dataset.global_shuffle(0):
        (error,) = (outcome for outcome in outcomes(rows) if isinstance(outcome, str))
        assert error.startswith(f"{name}:3: ")
        assert told in error
    assert list(dataset.ignore_errors()) == [{"a": 0}, {"a": 3}]


def test_the_deepest_record_is_read():
    row = json.loads('{"a":' * 128 + "1" + "}" * 128)
    assert list(hr.JsonDataset(write("a.jsonl", [row] * 2)).shuffle(2)) == [row] * 2


@pytest.mark.parametrize("size", [2, 1 << 20])
@pytest.mark.parametrize(
    ("rest", "told"),
    [
        (b'{"a"', "ends too early"),
        (b"]", "not JSON"),
        (b'{"a": "b}, \n{"a": 2}]', "do not match"),
        (b'{"a": 1}}, {"a": 2}]', "do not match"),
    ],
)
def test_damage_to_an_array(size, rest, told):
    with tuned(block_bytes=size):
        first, error = outcomes(hr.JsonDataset(write("a.json", b'[{"a": 0},\n' + rest)))
    assert first == {"a": 0}
    assert error.startswith("a.json:2: record 1 ")
    assert told in error


def test_empty_files_and_text_after_an_array():
    assert not list(hr.JsonDataset([write("a", b""), write("b", b" [\n] "), write("c", b"\n")]))
    first, error = outcomes(hr.JsonDataset(write("a.json", b'[{"a": 0}]\n[{"a": 1}]')))
    assert first == {"a": 0}
    assert error.startswith("a.json:2: ")


def test_rows_pass_through_other_stages():
    dataset = hr.JsonDataset(write("a.jsonl", rows := varied(60)), columns=list(rows[0]))
    rows[11].pop("rare")
    dataset.save("saved")
    cached = dataset.cache()
    copies = hr.Dataset.load("saved"), cached, cached, pickle.loads(pickle.dumps(dataset))
    for copy in (*copies, dataset.decode_text(), dataset.cache("kept"), dataset.cache("kept")):
        assert plain(list(copy)) == rows
    later = hr.JsonDataset(write("b.jsonl", rows[31:]))
    assert plain(list(dataset.concatenate(later))) == rows + rows[31:]
    assert_resumes(dataset.shuffle(5, seed=0).take(8))


def test_a_url():
    import fsspec

    fsspec.filesystem("memory").pipe("/json/a.json", json.dumps(rows := varied(9)).encode())
    dataset = hr.JsonDataset("memory://json/a.json")
    assert sorted(plain(list(dataset.global_shuffle(0))), key=lambda row: row["id"]) == rows


@pytest.mark.parametrize("threads", [None, 2])
def test_a_map_leaves_the_lists_that_it_passes_on(threads):
    rows = [
        {"chat": [{"role": "user"}] * n, "tags": ["a"] * n, "in": {"spans": [[1, 2], [3]]}}
        for n in range(3)
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def with_ids(row):
        row["ids"] = [1, 2]
        return row

    mapped = hr.JsonDataset("a.jsonl").map(with_ids, num_parallel_calls=threads)
    for dataset in mapped, mapped.filter(lambda row: True):
        (batch,) = dataset.batch(3)
        assert batch["ids"].shape == (3, 2)
        assert batch["chat"].tolist() == [row["chat"] for row in rows]
        assert batch["tags"].tolist() == [[], ["a"], ["a", "a"]]
        assert batch["in"]["spans"].tolist() == [[[1, 2], [3]]] * 3
