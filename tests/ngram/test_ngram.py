import datetime as dt
import json
import pickle
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipelines import outcomes

import headrace as hr
from headrace._schema.ngram.steps import TimeSteps
from headrace.testing import assert_resumes

D = hr.Dataset
Row = namedtuple("Row", "t id x")


def ngram_of(length, threshold=1, overlap=True, fields=("id",)):
    return hr.NGram({at: list(fields) for at in range(length)}, threshold, "t", overlap)


def rows_of(times):
    return D.from_tensor_slices({"t": times, "id": np.arange(len(times))})


def in_blocks(rows, size):
    """0 gives irregular blocks."""
    return rows.batch(size).map(lambda batch: batch).unbatch() if size else rows.map(dict)


def firsts(windows):
    """Each window's first id, or an error's text."""
    found, elements = [], iter(windows)
    while True:
        try:
            found.append(int(next(elements)[0]["id"]))
        except StopIteration:
            return found
        except (hr.HeadraceError, KeyError) as error:
            found.append(str(error))


def by_loop(times, length, threshold, overlap):
    kept = []
    for start in range(len(times) - length + 1):
        window = times[start : start + length]
        close = all(after - before <= threshold for before, after in pairwise(window))
        if close and (overlap or not kept or window[0] > times[kept[-1] + length - 1]):
            kept.append(start)
    return kept


KINDS = {
    "int64": lambda times: np.array(times, np.int64) - 40,
    "uint64": lambda times: np.array(times, np.uint64) + np.uint64(2**63 - 9),
    "float32": lambda times: np.array(times, np.float32),
    "datetime": lambda times: np.array(times, "M8[s]"),
    "decimal": lambda times: np.array([Decimal(10**35 + time) for time in times], object),
}


@given(
    st.lists(st.sampled_from([0, 1, 1, 1, 2, 5]), min_size=1, max_size=40),
    st.integers(1, 5),
    st.sampled_from([0, 1, 1.5, Decimal(2), np.int8(2), np.inf, -1]),
    st.booleans(),
    st.sampled_from(list(KINDS)),
    st.integers(0, 9),
)
def test_windows_are_those_of_a_plain_loop(steps, length, threshold, overlap, kind, block):
    times = np.cumsum(steps).tolist()
    expected = by_loop(times, length, threshold, overlap)
    ngram, column = ngram_of(length, threshold, overlap), KINDS[kind](times)
    assert ngram._starts(column).tolist() == expected
    windows = in_blocks(rows_of(column), block).ngram(ngram)
    found = [[row["id"] for row in window.values()] for window in windows]
    assert found == [list(range(start, start + length)) for start in expected]


@given(
    st.lists(st.sampled_from([0, 1, 1, 1, 1, 1, 3, -2, None]), min_size=1, max_size=14),
    st.integers(1, 3),
    st.booleans(),
    st.integers(0, 5),
)
def test_faults_stand_at_the_same_place_in_any_blocks_and_on_resuming(steps, size, overlap, block):
    times = np.cumsum([step or 0.0 for step in steps], dtype=float)
    times[[step is None for step in steps]] = np.nan
    ngram = ngram_of(size, 1, overlap)
    windows = in_blocks(rows_of(times), block).ngram(ngram)
    assert outcomes(windows) == outcomes(rows_of(times).ngram(ngram))
    assert_resumes(windows)


@pytest.mark.parametrize(
    ("times", "threshold", "expected"),
    [
        (np.array([-128, 127], np.int8), 254, []),
        (np.array([-128, 127], np.int8), 255, [0]),
        (np.array([-(2**63), 2**63 - 1]), 2**64 - 2, []),
        (np.array([-(2**63), 2**63 - 1]), 10**30, [0]),
        (np.array([0, 2**53 + 1]), float(2**53), []),
        (np.array([0, 2**64 - 1], np.uint64), 1, []),
        (np.array([0, 0.1], np.float32), 0.1, []),
        (np.array([0, 0.1], np.float32), np.float32(0.1), [0]),
        (np.array([0, np.inf, np.inf]), 1, [1]),
        (np.array([Decimal(0), Decimal("0.3")]), Decimal("0.3"), [0]),
        (np.array([Decimal(0), Decimal("1." + "0" * 36 + "1")]), 1, []),
        (np.array([0, 1500, 3501], "M8[ms]"), np.timedelta64(2, "s"), [0]),
        (np.array([0, 1, 3], "M8[D]"), np.timedelta64(47, "h"), [0]),
        (np.array([0, 2**62], "M8[ns]"), np.timedelta64(10**6, "D"), [0]),
        (np.array([np.int32(1), 2**70, 2**70 + 1], object), 1, [1]),
    ],
)
def test_steps_are_exact(times, threshold, expected):
    assert ngram_of(2, threshold)._starts(times).tolist() == expected


def test_python_ints_may_change_their_dtype_on_the_way():
    rows = D.from_generator(lambda: ({"t": 2**31 - 2 + at, "id": at} for at in range(4)))
    assert firsts(rows.ngram(ngram_of(2))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("times", "told"),
    [
        (np.array([0, 1, np.nan, 2, 3]), "is nan at row 2"),
        (np.array([0, 1, "NaT", 2, 3], "M8[s]"), "is NaT at row 2"),
        (np.array([Decimal(n) for n in (0, 1, "NaN", 2, 3)]), "is NaN at row 2"),
        (np.array([0, 1, None, 2, 3]), "is None at row 2"),
        (np.array([0, 1, Fraction(1), 2, 3]), "at row 2 it is of type Fraction"),
    ],
)
def test_an_unusable_timestamp_is_an_error_in_its_rows_place(times, told):
    schema = hr.Unischema("Rows", [hr.UnischemaField("t", np.int64, ())])
    with pytest.raises(hr.SpecError, match=told):
        ngram_of(2).form_ngram([{"t": time} for time in times], schema)
    before, error, after = firsts(rows_of(times).ngram(ngram_of(2)))
    assert (before, after) == (0, 3)
    assert told in error


def test_a_fall_says_where_and_begins_a_new_series():
    windows = rows_of([5, 6, 7, 0, 1]).ngram(ngram_of(2, overlap=False))
    with pytest.raises(NotImplementedError, match="'t' falls from 7 to 0 at row 3") as caught:
        list(windows)
    assert isinstance(caught.value, hr.SpecError)
    assert "Raised in ngram, added at test_ngram.py" in caught.value.__notes__[0]
    assert firsts(windows.ignore_errors()) == [0, 3]


def test_starts_sees_no_fall_outside_a_window():
    assert ngram_of(3)._starts(np.array([2, 1])).tolist() == []
    assert ngram_of(1)._starts(np.array([2, 1])).tolist() == [0, 1]
    assert ngram_of(1, overlap=False)._starts(np.array([2, 1, 2, 3])).tolist() == [0, 3]


def test_units_that_cannot_be_compared_are_refused():
    with pytest.raises(hr.SpecError, match="cannot measure timestamps of type int"):
        list(rows_of([1, 2]).ngram(ngram_of(2, np.timedelta64(1, "s"))))
    mixed = rows_of(np.array([1], "M8[s]")).map(dict).flat_map(D.from_tensors)
    later = rows_of(np.array([2000], "M8[ms]"))
    both = D.from_generator(lambda: (*mixed, *later))
    with pytest.raises(hr.SpecError, match=r"row 1: .* the same unit"):
        list(both.ngram(ngram_of(2)))


def test_no_window_spans_a_row_that_failed():
    rows = rows_of(np.zeros(5)).map(lambda row: {2: {}}.get(int(row["id"]), {"row": row})["row"])
    assert firsts(rows.ngram(ngram_of(2))) == [0, "'row'", 3]
    assert firsts(rows.ignore_errors().ngram(ngram_of(2))) == [0, 1, 3]


def test_functions_run_only_for_the_rows_that_are_needed():
    seen = []
    rows = rows_of(np.arange(99)).map(lambda row: seen.append(row["id"]) or row)
    assert firsts(rows.ngram(ngram_of(3)).take(2)) == [0, 1]
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("block", [0, 2, 9])
@pytest.mark.parametrize("boxed", [False, True])
def test_windows_share_no_writable_memory(block, boxed):
    cells = np.fromiter(np.ones((6, 2)), object) if boxed else np.ones((6, 2))
    rows = in_blocks(D.from_tensor_slices({"t": np.arange(6), "x": cells}), block)
    count = 0
    for window in rows.ngram(ngram_of(3, fields=["x"])):
        for row in window.values():
            assert row["x"].tolist() == [1, 1]
            row["x"][:] = 0
            count += 1
    assert count == 12


def test_namedtuples_fields_and_the_spec():
    rows = D.from_tensor_slices(Row(np.arange(4), np.arange(4), np.eye(4, 2)))
    ngram = hr.NGram({1: ["x|id"], -1: [hr.UnischemaField("id", np.int64, ())]}, 1, "t.*")
    windows = rows.ngram(ngram)
    window = next(iter(windows))
    assert [(at, row._fields) for at, row in window.items()] == [
        (-1, ("id",)),
        (0, ()),
        (1, ("id", "x")),
    ]
    assert windows.element_spec == hr.spec_of(window)
    assert pickle.loads(pickle.dumps(window))[1].id == 2
    assert next(iter(windows.batch(2)))[1].id.tolist() == [2, 3]


def test_a_name_need_not_be_a_regex():
    rows = D.from_tensor_slices({"t (s": [1], "a.b": [2], "axb": [3]})
    assert list(rows.ngram(hr.NGram({0: ["a.b"]}, 1, "t (s"))) == [{0: {"a.b": 2}}]


@pytest.mark.parametrize(
    ("rows", "ngram", "told"),
    [
        (D.range(3), ngram_of(2), "dicts or namedtuples, not int64"),
        (rows_of([1]), ngram_of(2, fields=["idd"]), r"'idd' matches none of \['t', 'id'\]"),
        (rows_of([1]), hr.NGram({0: ["t"]}, 1, ".*"), r"one field, but '\.\*' matches \['t', 'id"),
    ],
)
def test_rows_without_the_fields_are_refused(rows, ngram, told):
    with pytest.raises(ValueError, match=told):
        rows.ngram(ngram)
    with pytest.raises(hr.SpecError, match=f"row 0: .*{told}"):
        list(rows.map(lambda row: row).ngram(ngram))


@pytest.mark.parametrize(
    "arguments",
    [
        (None, 1, "t"),
        ({}, 1, "t"),
        ({0: "t"}, 1, "t"),
        ({"0": ["t"]}, 1, "t"),
        ({0: [1]}, 1, "t"),
        ({0: ["t"], 10**12: ["t"]}, 1, "t"),
        ({0: ["t"]}, None, "t"),
        ({0: ["t"]}, np.nan, "t"),
        ({0: ["t"]}, dt.timedelta(1), "t"),
        ({0: ["t"]}, 1, 5),
        ({0: ["t"]}, 1, "t", 2),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(hr.ArgumentError):
        hr.NGram(*arguments)


@pytest.mark.parametrize(
    ("times", "threshold", "other"),
    [
        (np.array([0, 1, 3]), Decimal("1.5"), Decimal("2.5")),
        (np.array([0, 1, 3], "M8[s]"), np.timedelta64(1, "s"), np.timedelta64(1, "m")),
    ],
)
def test_plans_and_states_hold_the_threshold(times, threshold, other):
    windows = rows_of(times).ngram(ngram_of(2, threshold))
    assert firsts(D.from_json(windows.to_json())) == [0]
    with pytest.raises(hr.StateError):
        iter(rows_of(times).ngram(ngram_of(2, other))).load_state_dict(iter(windows).state_dict())


def test_partitions_hold_every_window_once(tmp_path):
    (tmp_path / "a.csv").write_text("t,id\n" + "".join(f"{n},{n}\n" for n in range(50)))
    for rows in (rows_of(np.arange(50)), hr.CsvDataset(tmp_path / "a.csv")):
        windows = rows.ngram(ngram_of(3))
        found = [first for part in range(3) for first in firsts(windows.partition(3, part))]
        assert sorted(found) == list(range(48))


def test_petastorms_methods():
    t, a, b = (hr.UnischemaField(name, np.int64, ()) for name in ("t", "a", "b"))
    schema = hr.Unischema("S", [t, a, b])
    ngram = hr.NGram({2: [".*", b], 0: ["a", "idle"]}, 1, "t")
    resolved = ngram._resolved(schema)
    assert resolved.fields == {0: [a], 2: [b, t, a]}
    assert resolved != ngram
    ngram.resolve_regex_field_names(schema)
    assert (ngram, ngram.length, ngram.timestamp_field) == (resolved, 3, t)
    assert ngram.get_field_names_at_timestep(1) == []
    assert ngram.get_field_names_at_all_timesteps() == [a, b, t]
    (window,) = ngram.form_ngram([{"t": n, "a": -n, "b": 9} for n in (1, 2, 3, 5)], schema)
    assert ngram.make_namedtuple(schema, window) == {0: (-1,), 1: (), 2: (9, 3, -3)}


def test_petastorms_windows_are_those_within_its_row_groups(shared):
    folder = shared / "fixtures/petastorm/timeseries"
    groups = json.loads((folder / "expected.json").read_text())["row_group_ids"]
    rows = hr.ParquetDataset(folder / "dataset")
    for case in json.loads((folder / "ngram.json").read_text())["cases"]:
        fields = {int(offset): names for offset, names in case["fields"].items()}
        rules = (case[key] for key in ("delta_threshold", "timestamp_field", "timestamp_overlap"))
        ngram = hr.NGram(fields, *rules)
        if "error" in case:
            with pytest.raises(NotImplementedError):
                list(rows.ngram(ngram))
            continue
        parts = [rows.filter(lambda row, ids=ids: row["id"] in ids) for ids in groups]
        found = [[row.get("id") for row in w.values()] for p in parts for w in p.ngram(ngram)]
        assert found == case["windows"], case["name"]
    assert len(list(rows.ngram(hr.NGram({0: ["id"], 12: ["id"]}, 1, "id")))) == 48


def test_rows_that_come_singly_need_no_arrays(monkeypatch):
    calls, steps = [], TimeSteps.of
    monkeypatch.setattr(TimeSteps, "of", lambda *given: calls.append(given) or steps(*given))
    windows = rows_of(np.arange(50)).map(dict).ngram(ngram_of(3))
    assert firsts(windows) == list(range(48))
    assert len(calls) <= 3
