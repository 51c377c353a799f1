"""`to_dataloader` in one process, with the ranks passed. tests/trainers has the real jobs."""

import json
import os
import pickle
import threading
from collections import UserDict, namedtuple
from itertools import islice

import numpy as np
import pytest
import torch
from ranks.worlds import BATCH, PLANS, expected, joined, shuffled
from tiers import first, one_in
from torch.utils.data import DataLoader

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")


def world(batches, size, **options):
    return [batches.to_dataloader(rank=rank, world_size=size, **options) for rank in range(size)]


def lists(batches):
    return [batch.tolist() for batch in batches]


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def loaded(loader, state):
    loader.load_state_dict(state)
    return loader


def batches():
    return shuffled(40).batch(BATCH)


def epoch(number):
    return lists(batches().iterator(number))


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("name", one_in(2, PLANS))
def test_the_world_size_changes_at_every_step(name, pad):
    plan = PLANS[name](43)
    whole = expected(name, plan, 4, pad, epoch=2)
    found, states = [], None
    for leg, size in enumerate((4, 6, 1, 2) if pad else (4, 6, 3, 4)):
        loaders = world(plan, size, pad=pad)
        for loader in loaders:
            loader.load_state_dict(states) if states else loader.set_epoch(2)
        found += joined(loaders, 1 if leg < 3 else None)
        states = list(map(saved, loaders))
    assert found == whole


@pytest.mark.parametrize("name", first(2, ["global_shuffle", "lanes", "stream", "flat_map"]))
def test_the_worker_count_changes(name):
    plan, found, state = PLANS[name](60), [], None
    for workers, steps in [(2, 1), (0, 1), (3, 1), (2, None)]:
        loader = plan.to_dataloader(num_workers=workers)
        loader.load_state_dict(state) if state else loader.set_epoch(1)
        found += lists(islice(loader, steps))
        state = saved(loader)
    assert found == lists(plan.iterator(1))


def test_it_is_a_dataloader_with_a_length_where_that_is_known():
    loader = batches().to_dataloader()
    assert isinstance(loader, DataLoader)
    assert len(loader) == 4
    assert len(batches().to_dataloader(rank=5, world_size=6)) == 3
    for unknown in (batches().filter(np.any), batches().repeat()):
        loader = unknown.to_dataloader()
        assert loader
        with pytest.raises(TypeError):
            len(loader)


def test_each_pass_is_the_next_epoch_until_one_is_named():
    loader = batches().to_dataloader()
    assert [lists(loader), lists(loader)] == [epoch(0), epoch(1)]
    loader.set_epoch(7)
    assert [lists(loader), lists(loader)] == [epoch(7), epoch(7)]
    loader.sampler.set_epoch(3)
    assert lists(loader) == epoch(3)


def test_a_loader_that_is_made_in_each_epoch_moves_on():
    data = batches()
    assert [joined(world(data, 2)) for _ in range(2)] == [epoch(0), epoch(1)]


@pytest.mark.parametrize("look", ["loader", "dataset"])
def test_ranks_name_the_epoch_after_a_look(look):
    data = batches()
    loader = data.to_dataloader(rank=0, world_size=2)
    next(iter(loader if look == "loader" else data))
    with pytest.raises(hr.ArgumentError, match="set_epoch"):
        iter(loader)
    loader.set_epoch(0)
    assert lists(loader) == [batch[: len(batch) // 2] for batch in epoch(0)]


@pytest.mark.parametrize(
    ("steps", "named", "then"),
    [
        (0, None, epoch(2)),
        (1, None, epoch(2)[1:]),
        (1, 0, epoch(2)[1:]),
        (1, 2, epoch(2)[1:]),
        (1, 3, epoch(3)),
        (4, None, []),
        (4, 3, epoch(3)),
        (None, None, epoch(3)),
        (None, 2, []),
    ],
)
def test_a_state_holds_the_epoch(steps, named, then):
    loader = batches().to_dataloader()
    loader.set_epoch(2)
    read = iter(loader)
    list(islice(read, steps))
    state = saved(loader)
    resumed = loaded(batches().to_dataloader(), state)
    assert saved(resumed) == state
    if named is not None:
        resumed.set_epoch(named)
    this = resumed.start_epoch
    assert lists(resumed) == then
    if named in (None, 0):
        assert lists(resumed) == epoch(this + 1)


def test_peeks_and_other_loaders_cost_the_usual_loop_no_batch():
    def train(loader):
        next(iter(loader))
        for number in range(loader.start_epoch, 2):
            loader.set_epoch(number)
            yield from lists(loader)

    data = batches()
    next(iter(data))
    for _ in range(2):
        assert list(train(data.to_dataloader())) == epoch(0) + epoch(1)
    stopped = batches().to_dataloader()
    next(iter(stopped))
    assert list(train(loaded(data.to_dataloader(), saved(stopped)))) == epoch(0)[1:] + epoch(1)


def test_a_state_is_of_the_outer_loop_and_not_of_a_kept_iterator():
    loader = batches().to_dataloader()
    kept = iter(loader)
    next(kept), next(kept)
    loader.set_epoch(1)
    for step, _ in enumerate(loader, 1):
        assert len(list(loader)) == 4
        next(iter(loader))
        assert (saved(loader)["epoch"], saved(loader)["step"]) == (1, step)
    assert saved(loader)["ended"]


def test_a_plan_that_cannot_repeat_resumes_between_epochs_only():
    def loader():
        return shuffled(40).map(abs, 2, deterministic=False).batch(BATCH).to_dataloader()

    read = iter(stopped := loader())
    next(read)
    with pytest.raises(hr.StateError, match="cannot repeat"):
        iter(loaded(loader(), saved(stopped)))
    list(read)
    resumed = loaded(loader(), saved(stopped))
    assert (resumed.start_epoch, len(list(resumed))) == (1, 4)


def test_a_split_that_would_repeat_rows_among_ranks_is_refused():
    half, whole = shuffled(40).shard(2, 0), shuffled(8)
    for rows, rank in [(half, 1), (half.concatenate(whole), 0)]:
        with pytest.raises(hr.ArgumentError, match="rank=0, world_size=1"):
            rows.batch(2).to_dataloader(rank=rank, world_size=2)
        assert len(rows.batch(2).to_dataloader(rank=0, world_size=1)) == len(rows) // 2


def test_going_back_to_an_earlier_state():
    loader = batches().to_dataloader()
    next(iter(loader))
    state = saved(loader)
    loader.set_epoch(5)
    list(loader)
    assert lists(loaded(loader, state)) == epoch(0)[1:]


@pytest.mark.parametrize("steps", [2, None])
def test_one_process_needs_no_seed_and_a_state_keeps_the_drawn_one(steps):
    def loader():
        return hr.Dataset.range(40).shuffle(40).batch(4).to_dataloader()

    unbroken = loader()
    read = iter(unbroken)
    list(islice(read, steps))
    resumed = loaded(loader(), saved(unbroken))
    if steps:
        assert lists(resumed) == lists(read)
    assert lists(resumed) == lists(unbroken)


def test_one_process_takes_batches_that_could_not_be_sliced():
    made = hr.Dataset.from_generator(lambda: ((np.ones(3), 0.5) for _ in range(3)))
    mixed = hr.Dataset.range(6).batch(2).random_map(lambda batch, rng: (batch, rng.random()))
    for data in (made, mixed):
        loader = data.to_dataloader()
        next(iter(loader))
        assert [share.ndim for _, share in loaded(data.to_dataloader(), saved(loader))] == [0, 0]


def test_a_resume_makes_no_row_again():
    seen = []

    def noted(row):
        seen.append(int(row))
        return row

    data = shuffled(120).map(noted).batch(BATCH)
    loader = data.to_dataloader(rank=0, world_size=2)
    list(islice(loader, 7))
    resumed = loaded(data.to_dataloader(rank=2, world_size=3), saved(loader))
    seen.clear()
    assert next(iter(resumed)).tolist() == seen


@pytest.mark.parametrize("split", ["for_rank", "shard", "partition"])
def test_a_plan_that_is_split_is_not_split_again(split):
    def own(rank):
        if split == "for_rank":
            return batches().for_rank(rank, 2)
        return getattr(shuffled(40), split)(2, rank).batch(6)

    def loaders():
        return [own(rank).to_dataloader(rank=rank, world_size=2) for rank in range(2)]

    stopped = loaders()
    found = joined(stopped, 1)
    states = list(map(saved, stopped))
    found += joined(loaded(loader, states) for loader in loaders())
    assert found == joined(own(rank).iterator(0) for rank in range(2))


def test_refusals_say_which():
    loader = batches().to_dataloader()
    next(iter(loader))
    for state in (saved(loader), saved(batches().to_dataloader())):
        with pytest.raises(hr.StateError, match=r"another plan.*batch_size=12.*batch_size=8"):
            shuffled(40).batch(8).to_dataloader().load_state_dict(state)
    with pytest.raises(hr.StateError, match="not a state that a loader"):
        loader.load_state_dict(iter(batches()).state_dict())
    with pytest.raises(hr.ArgumentError, match=r"batch size 12.*world_size=5"):
        batches().to_dataloader(rank=0, world_size=5)
    with pytest.raises(hr.ArgumentError, match="both rank and world_size"):
        batches().to_dataloader(rank=0)
    with pytest.raises(hr.ArgumentError, match="rank 0 of 2 already"):
        batches().for_rank(0, 2).to_dataloader(rank=1, world_size=2)
    with pytest.raises(hr.ArgumentTypeError, match="the loader of to_dataloader itself"):
        iter(loader.dataset)


def test_copied_files_resume_without_the_check(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\nc\n")
    data = hr.TextLineDataset(path).batch(1)
    next(iter(loader := data.to_dataloader()))
    state = saved(loader)
    os.utime(path, (1, 1))
    with pytest.raises(hr.StateError, match="check_files=False"):
        data.to_dataloader().load_state_dict(state)
    assert list(loaded(data.to_dataloader(check_files=False), state)) == [[b"b"], [b"c"]]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"device": "meta"}])
def test_an_error_takes_its_batchs_place(options):
    data = hr.Dataset.range(8).map(lambda row: 8 // (int(row) - 3)).batch(2)
    read = iter(data.to_dataloader(collate_fn=len, **options))
    assert next(read) == 2
    with pytest.raises(ZeroDivisionError):
        next(read)
    assert list(read) == [2, 2]


Pair = namedtuple("Pair", "rows name")


def test_device_moves_what_collate_fn_gives_and_its_state_hides_the_batch_ahead():
    def collated(rows):
        return UserDict(pair=Pair(rows, "a"), more=[rows.float()])

    loader = batches().to_dataloader(device="meta", pin_memory=True, collate_fn=collated)
    batch = next(iter(loader))
    assert [batch["pair"].rows.is_meta, batch["more"][0].is_meta] == [True, True]
    assert batch["pair"].name == "a"
    assert lists(loaded(batches().to_dataloader(), saved(loader))) == epoch(0)[1:]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("workers", [0, 2])
def test_pinning_and_moving_to_a_gpu(workers):
    assert all(b.is_pinned() for b in batches().to_dataloader(pin_memory=True, num_workers=workers))
    moved = list(batches().to_dataloader(device="cuda", num_workers=workers))
    assert all(batch.is_cuda for batch in moved)
    assert lists(moved) == epoch(0)


def test_leaving_the_loop_stops_the_reading():
    stopped = threading.Event()

    def rows():
        try:
            yield from range(10**9)
        finally:
            stopped.set()

    loader = hr.Dataset.from_generator(rows).batch(2).prefetch(2).to_dataloader()
    for _ in loader:
        stopped.clear()
        break
    assert stopped.wait(30)
    assert loader.state_dict()["step"] == 1


def test_workers_draw_nothing_from_the_models_generator():
    before = torch.get_rng_state()
    list(batches().to_dataloader(num_workers=2))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_loader_is_pickled_with_its_loaded_state():
    next(iter(loader := batches().to_dataloader()))
    resumed = loaded(batches().to_dataloader(), saved(loader))
    assert lists(pickle.loads(pickle.dumps(resumed))) == epoch(0)[1:]
