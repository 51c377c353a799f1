"""In a DataLoader, and in torchdata's StatefulDataLoader."""

import copy
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import traceback
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import headrace as hr
from headrace._core.settings import settings

D = hr.Dataset


def plain(batches):
    return [batch.tolist() for batch in batches]


def loader(data, workers, kind=DataLoader, **options):
    return kind(data, batch_size=None, num_workers=workers, **options)


@contextmanager
def raises(kind, match=None):
    """The traceback holds the workers, which take 5 s each to end if left to the collector."""
    with pytest.raises(kind, match=match) as caught:
        yield
    traceback.clear_frames(caught.tb)


def noisy(seed=1):
    rows = D.range(23).random_map(lambda x, rng: 1000 * x + rng.integers(1000), seed=seed)
    return rows.shuffle(8, seed=seed).batch(4).prefetch(2)


def unseeded():
    return D.range(3).shuffle(3).flat_map(lambda x: D.range(9 * x, 9 * x + 9).shuffle(9)).batch(5)


def epochs(dataset, count=3):
    return [plain(dataset.iterator(epoch)) for epoch in range(count)]


@pytest.mark.parametrize("make", [noisy, unseeded])
@pytest.mark.parametrize(("workers", "stay"), [(0, False), (1, False), (3, False), (2, True)])
def test_each_pass_is_the_next_epoch_until_one_is_set(make, workers, stay):
    dataset = make()
    expected = epochs(dataset)
    assert expected[0] != expected[1]
    data = dataset.to_torch()
    batches = loader(data, workers, persistent_workers=stay)
    assert [plain(batches) for _ in range(2)] == expected[:2]
    for epoch in (0, 2):
        data.set_epoch(epoch)
        assert plain(batches) == expected[epoch]
    assert plain(batches) == expected[2]


def test_spawned_workers():
    dataset = unseeded().random_map(lambda x, rng: x + rng.random())
    expected, data = epochs(dataset, 6), dataset.to_torch()
    assert plain(data) == expected[0]
    batches = loader(data, 2, multiprocessing_context="spawn", persistent_workers=True)
    assert [plain(batches) for _ in range(2)] == expected[1:3]
    data.set_epoch(5)
    assert plain(batches) == expected[5]


def test_epochs_go_on_across_loaders_with_one_seed_and_unfinished_passes():
    expected, data = epochs(noisy(), 5), noisy().to_torch()
    for epoch, (workers, count) in enumerate([(2, 1), (2, 9), (0, 2), (3, 9), (2, 9)]):
        torch.manual_seed(0)
        assert plain(islice(loader(data, workers), count)) == expected[epoch][:count]


def test_a_pass_that_a_worker_never_began_is_not_taken_up_later():
    def one_fails(index):
        if index == 1:
            raise KeyError("before iter")

    def other_waits(index):
        assert index == 1 or began.wait(20)

    def note(batch):
        began.set()
        return batch

    began = multiprocessing.Event()
    expected, data = epochs(noisy()), noisy().to_torch()
    torch.manual_seed(0)
    with raises(KeyError):
        list(loader(data, 2, worker_init_fn=one_fails))
    torch.manual_seed(0)
    assert plain(loader(data, 2, worker_init_fn=other_waits, collate_fn=note)) == expected[1]


def test_bridging_anew_in_each_epoch_reshuffles():
    dataset = noisy()
    assert [plain(loader(dataset.to_torch(), 2)) for _ in range(2)] == epochs(dataset, 2)


def test_copies_and_ranks_count_their_own_epochs():
    expected, data = epochs(noisy()), noisy().to_torch()
    assert plain(loader(data, 1)) == expected[0]
    for other in (copy.deepcopy(data), pickle.loads(pickle.dumps(data))):
        assert plain(other) == expected[1]

    data = noisy().to_torch()
    results = multiprocessing.SimpleQueue()

    def rank(number):
        os.environ.update(RANK=str(number), WORLD_SIZE="2")
        results.put([plain(loader(data, 2)) for _ in range(2)])

    for number in range(2):
        process = multiprocessing.get_context("fork").Process(target=rank, args=(number,))
        process.start()
        process.join()
        assert process.exitcode == 0
        assert results.get() == expected[:2]


def test_a_bad_epoch_is_refused():
    with pytest.raises(hr.ArgumentError, match="epoch"):
        noisy().to_torch().set_epoch(-1)


def test_each_row_is_mapped_once_in_all():
    calls = multiprocessing.Value("i", 0)

    def count(x):
        with calls.get_lock():
            calls.value += 1
        return x

    data = D.range(50).map(count).shuffle(9).batch(4).repeat(2).to_torch()
    assert sorted(torch.cat(list(loader(data, 3))).tolist()) == sorted([*range(50)] * 2)
    assert calls.value == 100


def test_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("HEADRACE_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    data = D.range(2).map(lambda _: settings().threads).to_torch()
    assert plain(loader(data, 2)) == [4, 4]
    assert plain(data) == [8, 8]


def test_the_loaders_own_batching_gives_each_row_once():
    data = D.from_tensor_slices({"n": range(7), "name": list("abcdefg")}).to_torch()
    assert plain(row["n"] for row in DataLoader(data, num_workers=2)) == [[n] for n in range(7)]
    batches = [(b["n"].tolist(), b["name"]) for b in DataLoader(data, 4, num_workers=2)]
    assert batches == [([0, 2, 4, 6], [b"a", b"c", b"e", b"g"]), ([1, 3, 5], [b"b", b"d", b"f"])]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_readers_error_keeps_its_type_and_line(workers, tmp_path):
    (tmp_path / "a").mkdir()
    for number in range(30):
        cell = "oops" if number == 13 else 4
        (tmp_path / "a" / f"{number:02}.txt").write_text(f"{number} 1\n2 3\n{cell} 5\n6 7\n")
    dataset = hr.table_dataset_from_directory(tmp_path, batch_size=4, shuffle=False)
    batches = iter(loader(dataset.to_torch(), workers))
    assert [tables[0, 0, 0] for tables, _ in islice(batches, 3)] == [0, 4, 8]
    with pytest.raises(hr.FormatError, match=r"13\.txt:3"):
        next(batches)
    assert [tables[0, 0, 0] for tables, _ in batches] == [16, 20, 24, 28]
    lenient = dataset.ignore_errors()
    assert plain(x for x, _ in loader(lenient.to_torch(), workers)) == plain(x for x, _ in lenient)


def test_several_workers_may_fill_one_file_cache(tmp_path):
    dataset = D.range(30).shuffle(9).cache(tmp_path / "kept").batch(4)
    batches = loader(dataset.to_torch(), 3)
    assert plain(batches) == plain(batches) == plain(dataset)
    assert plain(D.range(30).shuffle(9).cache(tmp_path / "kept").batch(4)) == plain(dataset)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_pipe_is_for_one_worker():
    reading, writing = os.pipe()
    data = hr.TextLineDataset(f"/dev/fd/{reading}").ignore_errors().to_torch()
    os.write(writing, b"a\nb\n")
    os.close(writing)
    with raises(hr.SpecError, "several workers cannot share it"):
        list(loader(data, 2))
    assert list(loader(data, 1)) == [b"a", b"b"]
    os.close(reading)


@pytest.mark.parametrize(("workers", "stay"), [(0, False), (2, False), (2, True)])
def test_resuming_at_every_step_goes_on_into_later_epochs(workers, stay):
    def make():
        data = noisy(seed=None).take(5).to_torch()
        return loader(data, workers, StatefulDataLoader, persistent_workers=stay)

    whole = make()
    plain(whole)
    states, batches = [], []
    running = iter(whole)
    while True:
        states.append(json.dumps(whole.state_dict()))
        if (batch := next(running, None)) is None:
            break
        batches.append(batch.tolist())
    ended, later = whole.state_dict(), [plain(whole) for _ in range(2)]
    assert len(batches) == 5
    for step, state in enumerate(states):
        resumed = make()
        resumed.load_state_dict(json.loads(state))
        assert [plain(resumed), plain(resumed)] == [batches[step:], later[0]]
    resumed = make()
    resumed.load_state_dict(ended)
    assert [plain(resumed), plain(resumed)] == later


def test_a_state_decides_the_pass_that_it_resumes_and_set_epoch_the_rest():
    expected, data = epochs(noisy(), 6), noisy().to_torch()
    data.set_epoch(3)
    first = loader(data, 2, StatefulDataLoader)
    next(iter(first))
    data = noisy().to_torch()
    second = loader(data, 2, StatefulDataLoader)
    second.load_state_dict(first.state_dict())
    data.set_epoch(5)
    assert [plain(second), plain(second)] == [expected[3][1:], expected[5]]


def test_a_state_of_another_worker_count_is_refused():
    first, second = (loader(noisy().to_torch(), count, StatefulDataLoader) for count in (2, 3))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with raises(hr.StateError, r"num_workers=2.*num_workers=3"):
        iter(second)


def frozen():
    rows = D.range(9).random_map(lambda x, rng: x, seed=0).shuffle(4, seed=0)
    return rows.concatenate(D.range(9).shuffle(9, seed=0)).batch(4).repeat(2).to_torch()


def test_a_frozen_state_still_resumes():
    resumed = loader(frozen(), 2, StatefulDataLoader)
    resumed.load_state_dict(json.loads(Path(__file__).with_name("state.json").read_text()))
    assert plain(resumed) == plain(frozen())[3:]


LEFT_OPEN = """
import os, headrace as hr
from headrace._plan import iterator
steps = iter(hr.Dataset.range(9).batch(2).to_dataloader())
next(steps)
os.kept = steps, iterator  # The module is torn down first, as when a framework holds on to both.
"""


def test_a_pass_that_is_open_at_exit_prints_nothing():
    done = subprocess.run([sys.executable, "-c", LEFT_OPEN], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
