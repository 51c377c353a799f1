import pytest

import headrace as hr


@pytest.mark.parametrize("size", [1, 2])
def test_lists_need_be_alike_only_within_a_batch(write, size):
    rows = [[at] * (1 + at // 2) for at in range(40)]
    found = [b["x"].tolist() for b in hr.ParquetDataset(write({"x": rows})).batch(size)]
    assert found == [rows[at : at + size] for at in range(0, 40, size)]


@pytest.mark.parametrize("method", ["batch", "padded_batch"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_null_is_refused_however_the_batches_fall(write, method, size):
    rows = hr.ParquetDataset(write({"n": [1, 2, None, None]}))
    for dataset in (rows, rows.shuffle(4, 0), rows.map(lambda row: row)):
        with pytest.raises(hr.SpecError, match=r"\['n'\].*fill_value="):
            list(getattr(dataset, method)(size))
    assert [b["n"].tolist() for b in rows.batch(2).ignore_errors()] == [[1, 2]]


def test_what_is_always_none_stays_none(write):
    rows = hr.ParquetDataset(write({"id": [1, 2], "n": [None, None]}))
    assert [batch["n"] for batch in rows.batch(1)] == [None, None]
    assert [b[1] for b in rows.map(lambda row: (row["id"], None)).batch(2)] == [None]
