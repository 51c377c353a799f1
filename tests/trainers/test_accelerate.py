"""accelerate: killed on two ranks and resumed on three, with `save_state` and `load_state`."""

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
    with launcher("trainers.accelerate_job", tmp_path_factory.mktemp("accelerate")) as launch:
        yield launch


FINITE = ["unknown", "lanes", "known", "uneven", "unknown lanes"]
CASES = [*product(FINITE, [7, "epoch", 2 * STEPS], [0]), ("endless", 7, 0), ("lanes", 7, 2)]


@pytest.mark.parametrize("case", first(1, CASES), ids=str)
def test_a_killed_job_goes_on_with_more_ranks(launch, tmp_path, case):
    plan, saved, workers = case
    epochs, limit = (1, EPOCHS * STEPS) if plan == "endless" else (EPOCHS, None)
    job = {"data": {"plan": plan, "workers": workers}, "epochs": epochs, "limit": limit}
    steps = len(expected(plan, 1)) if saved == "epoch" else saved
    killed = launch("train", 2, "killed", folder=tmp_path, saved=saved, killed=steps + 2, **job)
    resumed = launch("train", 3, folder=tmp_path, resume=True, **job)
    check_resumed(killed, resumed, steps, expected(plan, epochs, limit))


@pytest.mark.parametrize("plan", first(1, ["unknown", "known"]))
def test_accumulation_ends_with_each_epoch(launch, tmp_path, plan):
    job = {"data": {"plan": plan}, "folder": tmp_path, "epochs": 2, "accumulate": 2}
    synced = [False, True, False, True, True] * 2
    unbroken = launch("train", 2, saved=2, **job)
    resumed = launch("train", 3, resume=True, **job)
    assert unbroken.recorded("synced") == [synced] * 2
    assert resumed.recorded("synced") == [synced[2:]] * 3
    assert resumed.recorded("weight")[0] == pytest.approx(unbroken.recorded("weight")[0], abs=1e-12)


@slow
@pytest.mark.parametrize("gather", ["gather", "gather_for_metrics"])
@pytest.mark.parametrize("rows", [24, 25, 29])
def test_gathering_a_padded_loader_counts_each_row_once(launch, rows, gather):
    for gathered in launch("evaluate", 3, rows=rows, gather=gather).recorded("gathered"):
        assert rows_of(gathered) == list(range(rows))


LOADERS = [
    {"route": "plain"},
    {"route": "plain", "workers": 2},
    {"route": "stateful"},
    {"route": "plain", "workers": 2, "start": "spawn"},
]


@pytest.mark.parametrize("loader", first(1, LOADERS), ids=str)
def test_to_torch_is_refused_where_each_rank_would_get_every_row(launch, tmp_path, loader):
    data = {"plan": "known", **loader}
    check_refused(launch("train", 2, "failed", data=data, folder=tmp_path, epochs=1))


@slow
def test_a_replicated_dataset_gives_each_rank_every_row(launch, tmp_path):
    data = {"plan": "known", "route": "plain", "replicated": True}
    job = launch("train", 2, data=data, folder=tmp_path, epochs=2)
    assert job.recorded("batch") == [expected("known", 2)] * 2


@pytest.mark.parametrize("loader", first(1, [*LOADERS[:3], {"route": "ours"}]), ids=str)
@pytest.mark.parametrize("plan", first(1, SPLITS))
def test_a_plan_that_is_split_is_neither_refused_nor_split_again(launch, tmp_path, plan, loader):
    seen = batches(launch("train", 2, data={"plan": plan, **loader}, folder=tmp_path, epochs=2))
    assert rows_of(seen[:STEPS]) == rows_of(seen[STEPS:]) == list(range(ROWS))
    assert seen[:STEPS] != seen[STEPS:]


@slow
@pytest.mark.parametrize("saved", [7, "epoch", 2 * STEPS])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("how", ["skip", "use_stateful_dataloader"])
@pytest.mark.parametrize(
    "case", [("known", None), ("unknown", None), ("for_rank", 2), ("shard", 2)], ids=str
)
def test_to_torch_resumes_exactly_or_names_the_loader_that_does(
    launch, tmp_path, case, how, workers, saved
):
    plan, ranks = case
    data = {"plan": plan, "route": "plain", "workers": workers}
    job = {"data": data, "folder": tmp_path, "epochs": EPOCHS, how: True}
    steps = STEPS if saved == "epoch" else saved
    unbroken = launch("train", ranks, saved=saved, **job)
    assert plan in SPLITS or batches(unbroken) == expected(plan, EPOCHS)
    if saved == 2 * STEPS:  # With any dataset, accelerate then goes on with the next epoch.
        (tmp_path / "progress.json").write_text(f"[2, {steps}]")
    resumed = launch("train", ranks, None, resume=True, **job)
    if any(resumed.codes):
        check_refused(resumed)
    else:
        check_resumed(unbroken, resumed, steps, batches(unbroken))


@slow
def test_to_torch_is_refused_after_load_state_unless_its_epoch_is_named(launch, tmp_path):
    job = {"data": {"plan": "known", "route": "plain"}, "folder": tmp_path, "epochs": 2}
    launch("train", saved="epoch", **job)
    check_refused(launch("train", None, None, resume=True, **job))
    assert batches(launch("train", resume=True, skip=True, **job)) == expected("known", 2)[STEPS:]
