"""A loop of one's own under `DistributedDataParallel`, killed on two ranks and resumed on three."""

from itertools import product

import pytest
from loopback import needs_glibc
from tiers import first
from trainers.launching import launcher
from trainers.plans import (
    ROWS,
    SPLITS,
    STEPS,
    batches,
    check_refused,
    check_resumed,
    expected,
    rows_of,
)

pytestmark = needs_glibc
slow = pytest.mark.slow
EPOCHS = 3


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with launcher("trainers.ddp_job", tmp_path_factory.mktemp("ddp")) as launch:
        yield launch


def kill_and_resume(launch, folder, plan, saved, workers=(0, 0), **job):
    job |= {"folder": folder, "epochs": 1 if "endless" in plan else EPOCHS}
    job["limit"] = EPOCHS * STEPS if "endless" in plan else None
    steps = len(expected(plan, 1)) if saved == "epoch" else saved
    before, after = ({"plan": plan, "workers": count} for count in workers)
    killed = launch("train", 2, "killed", data=before, saved=saved, killed=steps + 2, **job)
    resumed = launch("train", 3, data=after, resume=True, **job)
    check_resumed(killed, resumed, steps, expected(plan, job["epochs"], job["limit"]))
    return resumed


FINITE = ["lanes", "unknown", "known", "uneven", "unknown lanes"]
CASES = [*product([7, "epoch", 2 * STEPS], FINITE), (7, "endless"), (7, "endless lanes")]


@pytest.mark.parametrize("case", first(2, CASES), ids=str)
def test_a_killed_job_goes_on_with_more_ranks(launch, tmp_path, case):
    kill_and_resume(launch, tmp_path, case[1], case[0])


@slow
@pytest.mark.parametrize("saved", [7, "epoch", 2 * STEPS])
@pytest.mark.parametrize("plan", ["known", "unknown", "lanes"])
def test_a_loop_need_not_name_its_epochs(launch, tmp_path, plan, saved):
    kill_and_resume(launch, tmp_path, plan, saved, named=False)


@slow
@pytest.mark.parametrize("workers", [(2, 0), (0, 2), (2, 3)], ids=str)
@pytest.mark.parametrize("plan", ["known", "uneven", "lanes", "endless lanes"])
def test_the_number_of_workers_may_change(launch, tmp_path, plan, workers):
    kill_and_resume(launch, tmp_path, plan, 7, workers)


@slow
def test_a_plan_with_its_own_for_rank_goes_on_with_more_ranks(launch, tmp_path):
    job = {"data": {"plan": "for_rank"}, "folder": tmp_path, "epochs": EPOCHS}
    killed = launch("train", 2, "killed", saved=7, killed=9, **job)
    check_resumed(killed, launch("train", 3, resume=True, **job), 7, expected("known", EPOCHS))


@slow
@pytest.mark.parametrize("plan", ["shard", "partition"])
def test_a_plan_in_parts_goes_on_from_the_state_of_rank_0(launch, tmp_path, plan):
    job = {"data": {"plan": plan}, "folder": tmp_path, "epochs": EPOCHS}
    whole = batches(launch("train", 2, **job))
    killed = launch("train", 2, "killed", saved=7, killed=9, **job)
    check_resumed(killed, launch("train", 2, resume=True, **job), 7, whole)


@pytest.mark.parametrize(
    "case",
    first(1, product(["exit", "wait"], ["lanes", "known", "endless lanes"], [0, 2])),
    ids=str,
)
def test_rank_0_saves_alone_after_the_others_have_left_and_no_row_is_made_again(
    launch, tmp_path, case
):
    others, plan, workers = case
    job = {"data": {"plan": plan, "workers": workers}, "folder": tmp_path}
    before = batches(launch("save_late", 2, steps=3, others=others, timeout=60, **job))
    resumed = launch("read_on", 3, steps=2, **job)
    assert before + batches(resumed) == expected(plan, 1, STEPS)
    if "endless" not in plan:
        assert rows_of(resumed.recorded("made")) == rows_of(batches(resumed))


@pytest.mark.parametrize("case", first(1, [("bad rows of a stream", 2), ("bad rows", 0)]), ids=str)
def test_ranks_pass_over_bad_rows_in_step_and_make_only_their_own(launch, tmp_path, case):
    job = {"data": {"plan": case[0], "workers": case[1]}, "folder": tmp_path, "epochs": 1}
    whole = launch("train", 2, **job)
    assert batches(whole) == expected(case[0], 1)
    assert rows_of(batches(whole)) == [row for row in range(ROWS) if row % 20 != 7]
    assert rows_of(whole.recorded("made")) == list(range(ROWS))
    launch("train", 2, "killed", saved=2, killed=4, **job)
    assert batches(launch("train", 3, resume=True, **job)) == expected(case[0], 1)[2:]


LOADERS = [
    {"route": route, **workers}
    for workers in [{}, {"workers": 2}, {"workers": 2, "start": "spawn"}]
    for route in ["plain", "stateful"]
]


@pytest.mark.parametrize("loader", first(1, LOADERS), ids=str)
def test_to_torch_is_refused_where_each_rank_would_get_every_row(launch, tmp_path, loader):
    data = {"plan": "known", **loader}
    check_refused(launch("train", 2, "failed", data=data, folder=tmp_path, epochs=1))


@pytest.mark.parametrize("loader", first(1, LOADERS[:4]), ids=str)
def test_a_replicated_dataset_gives_each_rank_every_row(launch, tmp_path, loader):
    data = {"plan": "known", "replicated": True, **loader}
    job = launch("train", 2, data=data, folder=tmp_path, epochs=2)
    assert job.recorded("batch") == [expected("known", 2)] * 2


@pytest.mark.parametrize("loader", first(2, [{"route": "ours"}, *LOADERS[:4]]), ids=str)
@pytest.mark.parametrize("plan", SPLITS)
def test_a_plan_that_is_split_is_neither_refused_nor_split_again(launch, tmp_path, plan, loader):
    seen = batches(launch("train", 2, data={"plan": plan, **loader}, folder=tmp_path, epochs=2))
    assert rows_of(seen[:STEPS]) == rows_of(seen[STEPS:]) == list(range(ROWS))
    assert seen[:STEPS] != seen[STEPS:]


@slow
def test_spawned_workers_give_a_rank_its_own_slices(launch, tmp_path):
    job = launch("train", 2, data={"plan": "for_rank", **LOADERS[4]}, folder=tmp_path, epochs=1)
    assert batches(job) == expected("known", 1)
