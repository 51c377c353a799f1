"""Under `to_dataloader`, one process reads a stream, and the workers run the functions."""

import json
import multiprocessing
import os
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from ranks.worlds import BATCH, PLANS, anything, negated, noisy, numbers, ragged, stream
from tiers import first, one_in
from torch.utils.data import get_worker_info

import headrace as hr
from headrace import Dataset

pytestmark = pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")


def checked(x):
    if x % 19 == 7:
        raise KeyError(int(x))
    return x


def outcomes(loader, steps=None):
    """Each step's batch and the position after it, or its error."""
    found, batches = [], iter(loader)
    while len(found) != steps:
        try:
            batch = next(batches)
        except StopIteration:
            break
        except (KeyError, hr.FormatError) as error:
            found.append(repr(error))
        else:
            parts = batch if isinstance(batch, tuple) else [batch]
            found.append(([part.tolist() for part in parts], loader.state_dict()))
    return found


STREAMS = {
    "errors": lambda n: stream(n).map(checked).batch(BATCH).map(negated).repeat(2),
    "ignore_errors": lambda n: (
        numbers(n).random_map(noisy, seed=1).map(checked).ignore_errors().repeat(2).batch(BATCH)
    ),
    "within_batch": lambda n: stream(n).map(checked).batch(BATCH).ignore_errors(within_batch=True),
    "draws in each pass": lambda n: stream(n).random_map(noisy, seed=1).batch(BATCH).repeat(2),
    "open padding": lambda n: stream(n).map(ragged).padded_batch(BATCH).repeat(2).take(6),
    "errors before a filter": lambda n: numbers(n).map(checked).filter(anything).batch(BATCH),
    "zip of streams": lambda n: (
        Dataset.zip(stream(n).random_map(noisy, seed=1), stream(n).random_map(noisy, seed=1))
        .map(np.add)
        .batch(BATCH)
    ),
    "enumerate": lambda n: stream(n).map(negated).enumerate(3).map(np.multiply).batch(BATCH),
    "buckets": lambda n: numbers(n).map(ragged).bucket_by_sequence_length(len, [2], [6, 12]),
    "threads": lambda n: stream(n).map(negated, 2).map(checked, 2).prefetch(3).batch(BATCH),
    "two streams": lambda n: stream(5).map(negated).concatenate(stream(n)).batch(BATCH),
}


@pytest.mark.parametrize("place", first(1, [(1, 3, False), (0, 1, False), (2, 3, True)]), ids=str)
@pytest.mark.parametrize("name", [*STREAMS, *one_in(4, PLANS)])
def test_batches_errors_and_states_are_those_of_no_workers(name, place):
    def loader(workers):
        options = dict(zip(["rank", "world_size", "pad"], place, strict=True))
        made = (STREAMS | PLANS)[name](50).to_dataloader(num_workers=workers, **options)
        made.set_epoch(1)
        return made

    alone, found = outcomes(loader(0)), outcomes(loader(2))
    assert found == alone if name in STREAMS else [s[0] for s in found] == [s[0] for s in alone]
    step = next(at for at in range(1, len(found)) if isinstance(found[at], tuple))
    (resumed := loader(3)).load_state_dict(json.loads(json.dumps(found[step][1])))
    assert [each[0] for each in outcomes(resumed)] == [each[0] for each in alone[step + 1 :]]


def bytes_read(pid):
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def where(row):
    return np.array([get_worker_info().id, get_worker_info().num_workers])


class Counting:
    """A format's or a map's function, whose calls are counted over all processes."""

    def __init__(self):
        self.calls = multiprocessing.Value("q")

    def __call__(self, x):
        with self.calls.get_lock():
            self.calls.value += 1
        return x


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes")
@pytest.mark.parametrize("kind", ["text", "parquet", "parquet with no function", "lanes"])
def test_four_workers_read_a_file_once(tmp_path, kind):
    """A process's count includes those of its children that have ended, and what came through
    pipes. So the rows that are kept are few."""
    words = [word.tobytes().hex() for word in np.random.default_rng(0).random((8000, 128))]
    if "parquet" in kind:
        pq.write_table(pa.table({"word": words}), path := tmp_path / "a.parquet", 500)
        rows = hr.ParquetDataset(path)
    else:
        (path := tmp_path / "a.txt").write_text("\n".join(words))
        rows = hr.TextLineDataset(path)
    finish = (lambda ds: ds) if "no function" in kind else partial(Dataset.map, map_func=len)
    batches = finish(rows.shard(100, 0)).batch(8)
    if kind == "lanes":
        batches = Dataset.from_lanes(
            2, lambda at: finish(rows.partition(2, at).shard(100, 0)).batch(4)
        )
    steps = len(list(batches))
    before = bytes_read("self")
    assert len(list(batches.to_dataloader(num_workers=4))) == steps
    assert 0.9 < (bytes_read("self") - before) / path.stat().st_size < 1.5


@pytest.mark.parametrize(
    "middle", [lambda ds: ds, Dataset.ignore_errors, Dataset.cache, lambda ds: ds.filter(anything)]
)
def test_each_function_runs_once_for_a_row(middle):
    made, mapped = Counting(), Counting()
    rows = Dataset.from_generator(lambda: map(made, range(96)), output_signature=hr.spec_of(1))
    assert len(list(middle(rows.map(mapped)).batch(8).to_dataloader(num_workers=4))) == 12
    assert (made.calls.value, mapped.calls.value) == (96, 96)


def test_all_workers_take_part_and_draw_their_own_numbers():
    loader = stream(6).map(where).batch(1).to_dataloader(num_workers=3)
    assert torch.cat(list(loader)).tolist() == [[0, 3], [1, 3], [2, 3]] * 2
    before = numbers(60).map(where).ignore_errors().batch(60).to_dataloader(num_workers=3)
    assert set(next(iter(before))[:, 0].tolist()) == {0, 1, 2}
    rng = np.random.default_rng(0)
    draws = stream(4).map(lambda _: np.array([rng.random(), np.random.random()])).batch(1)
    loader = draws.to_dataloader(num_workers=2)
    loader.set_epoch(0)
    assert len(torch.cat(once := list(loader)).unique()) == 8
    assert torch.equal(torch.cat(once), torch.cat(list(loader)))


def test_a_bad_record_names_its_line(tmp_path):
    (path := tmp_path / "a.txt").write_text("1 2\n" * 5 + "1 x\n" + "3 4\n" * 6)
    for rows in (hr.TableDataset(path), Dataset.from_files(path, hr.formats.Lines(second))):
        alone, found = (
            outcomes(rows.map(abs).batch(4).to_dataloader(num_workers=n)) for n in (0, 2)
        )
        assert (found, type(found[1]), len(found)) == (alone, str, 3)


def second(line):
    return {b"2": 2, b"4": 4}[line.split()[1]]


def test_a_state_knows_the_files_that_workers_read(tmp_path):
    (path := tmp_path / "a.txt").write_text("1 2\n")
    loader = stream(4).map(lambda _: hr.read_table(path)).batch(2).to_dataloader(num_workers=2)
    ((_, state),) = outcomes(loader, 1)
    path.write_text("1 2 3\n")
    with pytest.raises(hr.StateError, match=r"a\.txt"):
        loader.load_state_dict(state)


def test_no_process_outlives_a_loop():
    before = set(multiprocessing.active_children())
    for batches in (stream(8).map(negated).batch(2), stream(8).repeat().map(negated).batch(2)):
        assert len(outcomes(batches.to_dataloader(num_workers=2), 6)) >= 4
        assert set(multiprocessing.active_children()) <= before


def fail_in_the_last(worker):
    if worker == 1:
        raise KeyError(worker)


def test_a_worker_that_cannot_go_on_is_an_error_and_no_hang():
    loader = stream(8).map(negated).batch(2).to_dataloader(num_workers=2)
    loader.worker_init_fn = fail_in_the_last
    assert outcomes(loader)[1] == "KeyError(1)"
    with pytest.raises(hr.WorkerError, match="worker has ended"):
        list(stream(8).map(lambda _: os._exit(0)).batch(2).to_dataloader(num_workers=2))
    locks = numbers(8).map(lambda _: threading.Lock()).filter(anything).map(id).batch(2)
    with pytest.raises(hr.ArgumentTypeError, match="num_workers=1"):
        list(locks.to_dataloader(num_workers=2))
    assert len(list(locks.to_dataloader(num_workers=1))) == 4


@pytest.mark.slow
@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_workers_that_are_not_forked(context):
    batches = STREAMS["ignore_errors"](50).map(negated)
    alone, loader = (batches.to_dataloader(num_workers=workers) for workers in (0, 2))
    loader.multiprocessing_context = context
    alone.set_epoch(0), loader.set_epoch(0)
    assert outcomes(loader) == outcomes(alone)
