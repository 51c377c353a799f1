"""Through Ray's workers and its object store."""

import datetime
import os
import re
import signal
import time
from collections import namedtuple
from decimal import Decimal
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from examples import ray_train
from examples.local_ray import local_train
from headrace.testing import _outcomes, assert_resumes

D = hr.Dataset


def comparable(dataset):
    with iter(dataset) as rows:
        return list(_outcomes(rows))


def test_every_kind_of_value_comes_back():
    point = namedtuple("Point", "x y")

    def element(n):
        return {
            "nest": (n, point(np.float16(n), {7: n % 2 == 0}), None),
            "image": np.full((2, 3), n, np.uint8),
            "flags": np.arange(3) < n,
            "none wide": np.zeros((0, 2)),
            "ragged": np.arange(n % 4),
            "ragged by task": np.arange(n // 3),
            "bytes": b"\xff\0" * int(n),
            "text": f"é{n}",
            "words": np.array([b"a", b"b\0"], object),
            "gaps": None if n < 4 else n + 2**60,
            "text gaps": None if n % 2 else "a",
            "decimal": Decimal(f"1.{'0' * n}"),
            "date": datetime.date(2020, 1, 1 + n),
            "day": np.datetime64("2020-01-01") + n,
            "time": np.datetime64(int(n), "ns"),
            "month": np.datetime64(int(n), "M"),
            "complex": np.complex64(n),
            "bfloat16": np.ones(2, ml_dtypes.bfloat16),
            "sparse": hr.SparseTensor([[n]], [1.5], [9]),
            "ragged tensor": hr.RaggedTensor(np.arange(n), [0, 0, n]),
        }

    dataset = D.range(9).map(element)
    made = dataset.to_ray(3).materialize()
    assert made.columns()[:5] == ["nest.0", "nest.1.x", "nest.1.y.7", "nest.2", "image"]
    for other in (made, made.repartition(1)):
        back = list(D.from_ray(other))
        for got, expected in zip(back, dataset, strict=True):
            for key in expected:
                assert comparable(D.from_tensors(got[key])) == comparable(
                    D.from_tensors(expected[key])
                ), key
                assert repr(got[key]) == repr(expected[key]), key


def test_arrays_come_back_in_order_with_a_spec_and_can_be_written_to():
    x = np.arange(60_000, dtype=np.float32).reshape(-1, 2, 3)
    made = D.from_tensor_slices((x, np.arange(len(x)))).to_ray(5).materialize()
    back = D.from_ray(made)
    assert back.element_spec == (hr.TensorSpec((2, 3), np.float32), hr.TensorSpec((), np.int64))
    next(iter(back))[0][:] = -1
    np.testing.assert_array_equal(back.batch(len(x)).get_single_element()[0], x, strict=True)


def test_rays_own_columns(ray):
    table = pa.table(
        {
            "n": [2**60 + 1, None],
            "list": [[1, 2], []],
            "holes": [[2**60 + 1, None], None],
            "struct": [{"a": 1.5}, {"a": 2.5}],
            "word": pa.array(["a", "b"]).dictionary_encode(),
            "decimal": [Decimal("1.50"), None],
        }
    )
    rows = list(D.from_ray(ray.data.from_arrow(table)))
    listed = [
        {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in r.items()} for r in rows
    ]
    assert listed == table.to_pylist()


def test_workers_read_relative_paths_themselves_and_name_a_bad_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("1 2\n" * 500 + "1 oops\n")
    readers = hr.TextLineDataset("a.txt").map(lambda _: os.getpid()).to_ray().take_all()
    assert len(readers) == 501
    assert os.getpid() not in {row["item"] for row in readers}
    with pytest.raises(hr.FormatError, match=r"a\.txt:501"):
        hr.TableDataset("a.txt").to_ray(2).materialize()


def test_storage_options_reach_the_workers(tmp_path):
    (tmp_path / "a.txt").write_text("a\nb\n")
    options = {"path": str(tmp_path), "target_protocol": "file"}
    lines = hr.TextLineDataset("dir://a.txt", storage_options=options)
    assert list(D.from_ray(lines.to_ray(2))) == [b"a", b"b"]


def test_a_worker_that_is_killed_in_mid_read_loses_and_repeats_no_row(tmp_path):
    size = 6000
    np.savetxt(tmp_path / "a.txt", np.arange(size), "%d")
    received, killed = tmp_path / "received", tmp_path / "killed"

    def die_once(rows):
        if (rows == 2500).any() and not killed.exists():
            while not received.exists():  # So that the consumer has blocks of this very task.
                time.sleep(0.01)
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return {"n": rows[:, 0], "pid": np.full(len(rows), os.getpid())}

    rows = hr.TableDataset(tmp_path / "a.txt", dtype=np.int64).shuffle(100)
    rows = rows.map(lambda row: row[None]).unbatch().map(die_once, vectorized=True)
    made = rows.to_ray(2)
    made.context.target_max_block_size = 4096
    seen, readers = [], []
    for batch in made.iter_batches(batch_size=None, prefetch_batches=0):
        seen += batch["n"].tolist()
        readers += batch["pid"].tolist()
        received.touch()
    # The first task's rows began in the worker that died, and ended in another.
    assert readers[0] == int(killed.read_text()) != readers[seen.index(2500)]
    assert sorted(seen) == list(range(size))


def test_closing_stops_ray_and_a_state_is_refused(ray, tmp_path):
    def slow(n):
        (tmp_path / str(n)).touch()
        time.sleep(0.05)
        return n

    with iter(D.from_ray(D.range(40).map(slow).to_ray(40))) as rows:
        assert next(rows) == 0
        with pytest.raises(hr.StateError, match="from_ray"):
            rows.state_dict()
    started = len(os.listdir(tmp_path))
    time.sleep(1)
    assert len(os.listdir(tmp_path)) <= started + 2 < 40


def test_what_ray_made_can_be_saved_and_then_resumed(ray, tmp_path):
    x = np.arange(24).reshape(4, 2, 3)
    D.from_ray(ray.data.from_numpy(x)).save(tmp_path / "saved")
    loaded = D.load(tmp_path / "saved")
    np.testing.assert_array_equal([row["data"] for row in loaded], x, strict=True)
    assert_resumes(loaded)


def test_the_page_of_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[4] / "docs/many-machines.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL)), {})


def test_the_ray_train_example(tmp_path):
    with local_train():
        model = ray_train.train(tmp_path)
    np.testing.assert_allclose(model["weights"], ray_train.WEIGHTS, atol=1e-3)
    assert model["rows"] == ray_train.FILES * ray_train.ROWS * ray_train.EPOCHS
