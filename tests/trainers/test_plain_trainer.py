"""`to_torch()` in Hugging Face's own `Trainer` gives each row once in an epoch, or is refused."""

import pytest
from loopback import needs_glibc
from trainers.launching import launcher
from trainers.plans import ROWS, STEPS, batches, check_refused, rows_of

pytestmark = [needs_glibc, pytest.mark.slow]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with launcher("trainers.plain_trainer_job", tmp_path_factory.mktemp("trainer")) as launch:
        yield launch


def test_it_is_refused_where_each_rank_would_get_every_row(launch, tmp_path):
    check_refused(launch("train", 2, "failed", folder=tmp_path))


def test_it_is_refused_where_its_workers_make_more_batches_than_its_length(launch, tmp_path):
    check_refused(launch("train", ends="failed", folder=tmp_path, workers=2))


@pytest.mark.parametrize(
    "case",
    [
        (None, {}),
        (None, {"workers": 5}),
        (None, {"length": "unknown"}),
        (2, {"split": "shard"}),
        (2, {"split": "partition"}),
        (2, {"split": "for_rank"}),
    ],
    ids=str,
)
def test_each_epoch_has_each_row_once_and_a_resume_is_exact_or_refused(launch, tmp_path, case):
    ranks, job = case
    whole = batches(launch("train", ranks, folder=tmp_path, **job))
    epochs = [whole[start : start + STEPS] for start in range(0, len(whole), STEPS)]
    assert [rows_of(epoch) for epoch in epochs] == [list(range(ROWS))] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    for step in [2, STEPS, 7, 2 * STEPS]:
        resumed = launch("train", ranks, None, folder=tmp_path, resume=step, **job)
        if any(resumed.codes):
            check_refused(resumed)
        else:
            assert batches(resumed) == whole[step:]
