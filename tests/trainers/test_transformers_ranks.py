"""Hugging Face's Trainer on several processes, killed and resumed on another number of them."""

from itertools import chain, product

import pytest
from tiers import first
from trainers.launching import launcher

LENGTHS = {
    "known": {"num_train_epochs": 3},
    "unknown": {"max_steps": 14},
    "endless": {"max_steps": 14},
    "lanes": {"num_train_epochs": 3},
}


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with launcher("trainers.transformers_job", tmp_path_factory.mktemp("jobs")) as launch:
        yield launch


def batches(job):
    ranks = [own for [own] in job.recorded("batches")]
    return [list(chain(*slices)) for slices in zip(*ranks, strict=True)]


def assert_same_end(job, unbroken):
    assert job.recorded("steps")[0] == unbroken.recorded("steps")[0]
    for [weights] in job.recorded("weights"):
        assert weights == pytest.approx(unbroken.recorded("weights")[0][0], abs=1e-4)


@pytest.mark.parametrize(
    "case",
    first(
        1,
        [
            *product(LENGTHS, ["mid-epoch", "last step", "epoch's end"], [2, 1], [0]),
            *product(LENGTHS, ["mid-epoch"], [2], [2]),
        ],
    ),
    ids=str,
)
def test_a_killed_job_resumes_on_three_ranks(launch, tmp_path, case):
    kind, where, accumulation, workers = case
    options = {"kind": kind, "gradient_accumulation_steps": accumulation, **LENGTHS[kind]}
    unbroken = launch("train", folder=tmp_path / "whole", save_strategy="no", **options)
    [[steps]] = unbroken.recorded("steps")
    in_first_epoch = sum(0 < epoch <= 1 for _, epoch, _ in steps) if kind != "endless" else 5
    kill_at = in_first_epoch + 2 * (where == "mid-epoch")
    if where == "epoch's end" and kind != "endless":
        options["save_strategy"] = "epoch"
    options["folder"] = tmp_path / "broken"

    killed = launch("train", 2, ends="killed", kill_at=kill_at, **options)
    resumed = launch("train", 3, resume=True, dataloader_num_workers=workers, **options)

    assert batches(killed) + batches(resumed) == batches(unbroken)
    assert_same_end(resumed, unbroken)
    if not workers and kind != "lanes":
        for job in killed, resumed:
            for [made], [own] in zip(job.recorded("made"), job.recorded("batches"), strict=True):
                assert made == list(chain(*own))


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 2)])
@pytest.mark.parametrize("kill_at", [3, 8, 11, 16])
def test_epochs_stay_whole_where_only_one_world_size_drops_the_last_batch(
    launch, tmp_path, before, after, kill_at
):
    options = {"folder": tmp_path, "kind": "known", "rows": 50, "num_train_epochs": 3}
    killed = launch("train", before, ends="killed", kill_at=kill_at, **options)
    resumed = launch("train", after, resume=True, **options)
    unbroken = launch("train", **options | {"folder": tmp_path / "whole"})

    def full(job):
        return [batch for batch in batches(job) if len(batch) == 6]

    assert full(killed) + full(resumed) == full(unbroken)
    assert resumed.recorded("steps")[0][0][-1][1] == 3


def test_evaluation_counts_each_row_once(launch, tmp_path):
    cases = [{"kind": "ordered", "rows": rows} for rows in (1, 13, 15, 18)]
    cases += [{"kind": kind, "rows": 27} for kind in ("lanes", "unknown")]
    cases += [cases[1] | {"by_rows": True}, cases[2] | {"by_rows": True}]
    cases += [cases[1] | {"average_tokens_across_devices": False}]
    cases += [cases[1] | {"batch_eval_metrics": True}]
    [alone] = launch("evaluate", folder=tmp_path, cases=cases).recorded("found")
    job = launch("evaluate", 3, folder=tmp_path, cases=cases)

    for case, found in zip(cases, alone, strict=True):
        assert case["kind"] == "unknown" or sorted(found["rows"]) == list(range(case["rows"]))
    for own in job.recorded("found"):
        assert own == [found | {"loss": pytest.approx(found["loss"], 1e-5)} for found in alone]
    assert [len(made[3]) for made in job.recorded("made")] == [6, 6, 6]


@pytest.mark.slow
def test_tensor_parallel_ranks_get_the_same_rows_and_count_once(launch, tmp_path):
    case = {"kind": "ordered", "rows": 13, "by_rows": True}
    [[alone]] = launch("evaluate", folder=tmp_path, cases=[case]).recorded("found")
    job = launch("evaluate", 4, folder=tmp_path, cases=[case | {"tensor_parallel": 2}])

    assert job.recorded("found") == [[alone | {"loss": pytest.approx(alone["loss"], 1e-5)}]] * 4
    made = [own[:6] for [own] in job.recorded("made")]
    assert made == [[0, 1, 2, 6, 7, 8]] * 2 + [[3, 4, 5, 9, 10, 11]] * 2
