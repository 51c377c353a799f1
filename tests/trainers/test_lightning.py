"""Lightning: killed on two ranks and resumed on three, and resumed from each moment of a run.

`LIGHTNING=pytorch_lightning` in the environment runs these tests with that package.
"""

import json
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
    with launcher("trainers.lightning_job", tmp_path_factory.mktemp("lightning")) as launch:
        yield launch


def length(plan):
    return {"max_steps": EPOCHS * STEPS} if "endless" in plan else {"max_epochs": EPOCHS}


def whole(plan):
    return expected(plan, 1, EPOCHS * STEPS) if "endless" in plan else expected(plan, EPOCHS)


def kill_and_resume(launch, folder, plan, every, workers=(0, 0)):
    job = {"folder": folder, "every": every, **length(plan)}
    steps = every or len(expected(plan, 1))
    before, after = ({"plan": plan, "workers": count} for count in workers)
    killed = launch("train", 2, "killed", data=before, killed=steps + 2, **job)
    resumed = launch("train", 3, data=after, resume=True, **job)
    check_resumed(killed, resumed, steps, whole(plan))
    return resumed


FINITE = ["unknown", "lanes", "known", "uneven", "unknown lanes"]
CASES = [*product(FINITE, [7, None, 2 * STEPS]), ("endless", 7), ("endless lanes", 7)]


@pytest.mark.parametrize("case", first(2, CASES), ids=str)
def test_a_killed_job_goes_on_with_more_ranks(launch, tmp_path, case):
    kill_and_resume(launch, tmp_path, *case)


@slow
@pytest.mark.parametrize("every", [7, None])
@pytest.mark.parametrize("workers", [(2, 0), (2, 3)], ids=str)
@pytest.mark.parametrize("plan", ["known", "uneven", "lanes"])
def test_the_number_of_workers_may_change(launch, tmp_path, plan, workers, every):
    kill_and_resume(launch, tmp_path, plan, every, workers)


@slow
@pytest.mark.parametrize("plan", ["known", "lanes"])
def test_a_resume_makes_no_row_again(launch, tmp_path, plan):
    resumed = kill_and_resume(launch, tmp_path, plan, 2 * STEPS + 1)
    assert rows_of(resumed.recorded("made")) == rows_of(batches(resumed))


def check_sweep(job, wanted=None):
    ((unbroken,),), (runs,) = job.recorded("unbroken"), job.recorded("resumed")
    assert wanted is None or unbroken["batches"] == wanted
    assert runs
    wrong = [
        (run["moment"], run["steps"], len(run["batches"]))
        for run in runs
        if run["batches"] != unbroken["batches"][run["steps"] :]
        or run["weight"] != pytest.approx(unbroken["weight"], abs=1e-12)
    ]
    assert not wrong, f"moment, steps before it and steps after it: {json.dumps(wrong)}"


ENDS = ["on_train_batch_end", "on_train_epoch_end"]
LENGTHS = ["uneven", "known", "unknown"]


@pytest.mark.parametrize("plan", first(2, [*LENGTHS, "endless", "lanes", "unseeded"]))
def test_a_checkpoint_after_any_batch_or_epoch_resumes_exactly(launch, tmp_path, plan):
    job = launch("sweep", data={"plan": plan}, folder=tmp_path, hooks=ENDS, **length(plan))
    check_sweep(job, None if plan == "unseeded" else whole(plan))


VALIDATED = {"validate": True, "hooks": ["on_validation_end", *ENDS]}
SETTINGS = {
    "max_steps": {"max_epochs": None, "max_steps": 12},
    "limit_train_batches": {"limit_train_batches": 3},
    "validation": VALIDATED,
    "validation and max_steps": VALIDATED | {"max_epochs": None, "max_steps": 12},
    "val_check_interval": VALIDATED | {"val_check_interval": 2},
    "validation across epochs": VALIDATED
    | {"val_check_interval": 3, "check_val_every_n_epoch": None},
    "accumulation": {"accumulate_grad_batches": 2},
    "DataModule": {"given": "module"},
    "reloaded": {"given": "module", "reload_dataloaders_every_n_epochs": 1},
    "two loaders": {"given": "two"},
    "estimated_stepping_batches": {"given": "estimated"},
    "peeks, and validation on it": {"given": "twice", "val_check_interval": 2},
}


@slow
@pytest.mark.parametrize("plan", LENGTHS)
@pytest.mark.parametrize("name", SETTINGS)
def test_a_checkpoint_resumes_exactly_with_other_settings(launch, tmp_path, name, plan):
    settings = {"hooks": ENDS, "max_epochs": EPOCHS} | SETTINGS[name]
    wanted = expected(plan, EPOCHS, settings.get("limit_train_batches"))[
        : settings.get("max_steps")
    ]
    job = launch("sweep", data={"plan": plan}, folder=tmp_path, **settings)
    check_sweep(job, None if name == "two loaders" else wanted)


@slow
@pytest.mark.parametrize("plan", ["known", "unknown"])
@pytest.mark.parametrize(
    "settings",
    [{"hooks": ["on_train_epoch_end"], "max_steps": 100}, {"hooks": ["on_train_epoch_start"]}],
    ids=["both limits", "epoch start"],
)
def test_no_batch_is_skipped_where_lightning_runs_an_epoch_too_few(
    launch, tmp_path, plan, settings
):
    """It does so with any loader, such as PyTorch's own over a list."""
    job = {"data": {"plan": plan}, "folder": tmp_path, "max_epochs": EPOCHS, **settings}
    (ours,) = launch("sweep", **job).recorded("resumed")
    (others,) = launch("sweep", given="list", **job).recorded("resumed")
    assert len(ours) == EPOCHS
    for run, other in zip(ours, others, strict=True):
        epochs = len(other["batches"]) // STEPS
        assert run["batches"] == whole(plan)[run["steps"] :][: epochs * STEPS]


STOPS = {"max_steps": [3, 5, 7, 12], "max_epochs": [1, 2, EPOCHS]}


@pytest.mark.parametrize(
    "case", first(1, [*product(STOPS, LENGTHS), ("max_steps", "endless")]), ids=str
)
def test_a_run_that_has_ended_goes_on_exactly_with_a_higher_limit(launch, tmp_path, case):
    limit, plan = case
    *stops, last = [{limit: count} for count in STOPS[limit]]
    job = launch("extend", data={"plan": plan}, folder=tmp_path, stops=stops, **last)
    check_sweep(job, whole(plan)[: last.get("max_steps")])


@slow
@pytest.mark.parametrize("plan", LENGTHS)
@pytest.mark.parametrize("hook", ["on_train_batch_start", "on_train_batch_end"])
def test_a_checkpoint_that_is_saved_on_an_exception_resumes_exactly(launch, tmp_path, plan, hook):
    settings = {"hook": hook, "steps": list(range(1, 12)), "max_epochs": EPOCHS}
    check_sweep(launch("fail", data={"plan": plan}, folder=tmp_path, **settings), whole(plan))


@slow
def test_validation_and_prediction_count_each_row_once(launch):
    job = launch("evaluate", 3)
    assert rows_of(batches(job, "validated")) == list(range(29))
    predicted = [row for rank in job.recorded("predicted") for rows in rank for row in rows]
    assert sorted(predicted) == list(range(25))


@slow
@pytest.mark.parametrize("strategy", ["ddp_fork", "ddp_spawn"])
def test_ranks_that_lightning_starts_share_the_batches(launch, tmp_path, strategy):
    job = {"data": {"plan": "lanes"}, "folder": tmp_path, "strategy": strategy}
    before = launch("train", devices=2, max_epochs=1, **job)
    after = launch("train", devices=3, max_epochs=EPOCHS, resume=True, **job)
    check_resumed(before, after, STEPS, whole("lanes"))


@slow
@pytest.mark.parametrize("killed", [7, 2 * STEPS])
@pytest.mark.parametrize("plan", ["known", "unknown", "lanes"])
def test_a_killed_job_goes_on_under_fabric(launch, tmp_path, plan, killed):
    job = {"data": {"plan": plan}, "folder": tmp_path, "epochs": 4}
    before = launch("with_fabric", 2, "killed", killed=killed, **job)
    check_resumed(before, launch("with_fabric", 3, resume=True, **job), killed, expected(plan, 4))


LOADERS = [{"route": route, "workers": n} for n in [0, 2] for route in ["plain", "stateful"]]
SPAWNED = {"route": "plain", "workers": 1, "start": "spawn"}


@pytest.mark.parametrize("loader", first(1, [*LOADERS, SPAWNED]), ids=str)
def test_to_torch_is_refused_where_each_rank_would_get_every_row(launch, tmp_path, loader):
    data = {"plan": "known", **loader}
    check_refused(launch("train", 2, "failed", data=data, folder=tmp_path, max_epochs=1))


@slow
@pytest.mark.parametrize("loader", [{"route": "ours"}, *LOADERS], ids=str)
@pytest.mark.parametrize("plan", SPLITS)
def test_a_plan_that_is_split_is_neither_refused_nor_split_again(launch, tmp_path, plan, loader):
    seen = batches(launch("train", 2, data={"plan": plan, **loader}, folder=tmp_path, max_epochs=2))
    assert rows_of(seen[:STEPS]) == rows_of(seen[STEPS:]) == list(range(ROWS))
    assert seen[:STEPS] != seen[STEPS:]


OLD_ROUTES = [
    *product(["known", "unknown"], LOADERS[:2], ["validation", "max_steps", "plain"]),
    *product(["known"], LOADERS[2:], ["validation"]),
    *product(["known"], LOADERS[:2], ["estimated_stepping_batches"]),
]


@pytest.mark.parametrize("case", first(1, OLD_ROUTES), ids=str)
def test_to_torch_resumes_exactly_or_names_the_loader_that_does(launch, tmp_path, case):
    plan, loader, name = case
    settings = {"hooks": ENDS, "max_epochs": EPOCHS} | SETTINGS.get(name, {})
    job = launch("sweep", data={"plan": plan, **loader}, folder=tmp_path, **settings)
    check_sweep(job, whole(plan)[: settings.get("max_steps")])
    if settings["max_epochs"] and name != "estimated_stepping_batches":
        (runs,) = job.recorded("resumed")
        assert not any(run["refused"] for run in runs if run["moment"] == "on_train_epoch_end")


@slow
@pytest.mark.parametrize("every", [7, None])
@pytest.mark.parametrize("loader", LOADERS, ids=str)
@pytest.mark.parametrize("plan", ["for_rank", "shard"])
def test_a_split_to_torch_resumes_exactly_or_names_the_loader_that_does(
    launch, tmp_path, plan, loader, every
):
    job = {"folder": tmp_path, "every": every, "max_epochs": EPOCHS}
    data, steps = {"plan": plan, **loader}, every or STEPS
    unbroken = batches(launch("train", 2, data=data, **job))
    killed = launch("train", 2, "killed", data=data, killed=steps + 2, **job)
    resumed = launch("train", 2, None, data=data, resume=True, **job)
    if any(resumed.codes):
        check_refused(resumed)
        resumed = launch("train", 2, data={"plan": plan}, resume=True, **job)
    check_resumed(killed, resumed, steps, unbroken)


def test_to_torch_is_refused_only_where_its_workers_make_more_batches_than_its_length(launch):
    check_refused(launch("train_on_rows", ends="failed", size=12))
    for job in launch("train_on_rows", size=12, remedy=True), launch("train_on_rows", size=10):
        assert rows_of(batches(job)) == list(range(ROWS))
