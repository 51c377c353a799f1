import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from json_lines.records import write

import headrace as hr
from headrace.testing import assert_resumes


def numbered(sizes, kind):
    names = []
    for at, ids in enumerate(np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])):
        if kind == "npz":
            names.append(f"{at}.npz")
            np.savez_compressed(names[-1], id=ids)
        elif kind == "npy.gz":
            np.save(content := io.BytesIO(), ids.astype([("id", np.int64)]))
            Path(name := f"{at}.npy.gz").write_bytes(gzip.compress(content.getvalue()))
            names.append(name)
        else:
            rows = [{"id": n} for n in ids.tolist()]
            names.append(write(f"{at}.{kind}", rows, "array" if kind == "json" else "lines"))
    return (hr.NpyDataset if "np" in kind else hr.JsonDataset)(names)


def ids_of(dataset):
    return [int(row["id"]) for row in dataset]


@pytest.mark.parametrize("kind", ["jsonl.gz", "json", "npz", "npy.gz"])
@pytest.mark.parametrize(("sizes", "count"), [([640], 16), ([600], 7), ([900, 1200, 600], 8)])
def test_partitions_divide_the_rows_of_few_files(kind, sizes, count):
    dataset = numbered(sizes, kind)
    parts = [ids_of(dataset.partition(count, at)) for at in range(count)]
    assert sorted(n for part in parts for n in part) == list(range(sum(sizes)))
    assert min(map(len, parts)) > 0.75 * max(map(len, parts))
    assert sorted(ids_of(dataset.partition(count, 3).global_shuffle(0))) == parts[3]
    assert sorted(ids_of(dataset.partition(count, 3).shuffle_splits(split_bytes=99))) == parts[3]


def test_a_partition_is_the_sum_of_its_own():
    dataset = numbered([300, 320, 100, 290], "jsonl.gz")
    for at in range(3):
        part = dataset.partition(3, at)
        assert sorted(n for own in range(5) for n in ids_of(part.partition(5, own))) == ids_of(part)


def test_files_go_whole_where_that_is_even():
    dataset = numbered([1000] * 4, "jsonl.gz")
    assert ids_of(dataset.partition(2, 1)) == list(range(2000, 4000))


@pytest.mark.parametrize("shuffled", [False, True])
def test_lanes_get_the_same_rows_and_resume(shuffled):
    dataset = numbered([24, 24], "jsonl.gz").map(lambda row: row["id"])

    def lane(at):
        part = dataset.partition(6, at)
        return (part.global_shuffle(0) if shuffled else part).batch(2)

    lanes = hr.Dataset.from_lanes(6, lane)
    assert sorted(np.concatenate(list(lanes))) == list(range(48))
    assert_resumes(lanes)
