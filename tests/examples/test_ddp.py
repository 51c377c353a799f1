"""The DDP example under torchrun: killed on two ranks in its second epoch, and resumed on three."""

import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from loopback import LOOPBACK, listening, needs_glibc, pinned_environment

torch = pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from examples import ddp  # noqa: E402
from tests.examples.launching import heard, torchrun  # noqa: E402

EPOCHS, STEPS_PER_EPOCH, SAVED, KILLED = 3, 50, 70, 77

pytestmark = [needs_glibc, pytest.mark.slow]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    out = tmp_path_factory.mktemp("ddp")
    env = pinned_environment(out) | {"GLOO_SOCKET_IFNAME": "lo", "TMPDIR": str(out)}
    arguments = ["ddp", f"--out={out}", f"--epochs={EPOCHS}"]

    with torchrun(2, arguments, env | {"HALT_AFTER": str(KILLED)}) as job:
        killed = heard(job, 2)
        assert len(killed.halted) == 2
        addresses = [listening(pid) for pid in (job.pid, *killed.halted)]
        job.kill()
        assert job.wait() == -signal.SIGKILL
        assert job.stdout.read() == ""  # The pipe ends only when both ranks have died too.

    with torchrun(3, arguments, env | {"HALT_AFTER": "0"}) as job:
        resumed = heard(job, 3)
        assert job.wait() == 0
    batches = np.concatenate([killed.batches[:SAVED], resumed.batches])
    return SimpleNamespace(
        out=out, addresses=addresses, killed=killed, resumed=resumed, batches=batches
    )


@pytest.fixture(scope="module")
def unbroken(runs):
    """The same training in this process, with no ranks and no checkpoint."""
    training, _ = ddp.datasets(runs.out / "data")
    validation = torch.tensor(np.loadtxt(runs.out / "data/validation.txt", np.float32))
    model, optimizer = ddp.make_model()
    batches, right = [], []
    for epoch in range(EPOCHS):
        for rows in training.iterator(epoch=epoch):
            batches.append(rows)
            ddp.learn(model, optimizer, torch.tensor(rows))
        right.append(int((model(validation[:, :-1]).argmax(1) == validation[:, -1]).sum()))
    return SimpleNamespace(batches=np.array(batches), weights=model.state_dict(), right=right)


def test_torchrun_and_its_ranks_listen_only_on_loopback(runs):
    assert [set(each) for each in runs.addresses] == [{LOOPBACK}] * 3


def test_it_goes_on_from_the_last_checkpoint(runs):
    assert len(runs.killed.batches) == KILLED
    assert runs.resumed.said[0] == f"continuing after step {SAVED} on 3 ranks"
    np.testing.assert_array_equal(
        runs.resumed.batches[: KILLED - SAVED], runs.killed.batches[SAVED:]
    )


def test_each_epoch_has_every_row_once_and_an_order_of_its_own(runs):
    files = runs.out.glob("data/train-*.txt")
    rows = np.concatenate([np.loadtxt(file, np.float32) for file in files])
    epochs = runs.batches.reshape(EPOCHS, *rows.shape)
    for epoch in epochs:
        assert sorted(epoch.tolist()) == sorted(rows.tolist())
    assert len({epoch.tobytes() for epoch in epochs}) == EPOCHS


def test_the_global_batches_are_those_of_one_unbroken_process(runs, unbroken):
    np.testing.assert_array_equal(runs.batches, unbroken.batches, strict=True)


def test_the_weights_are_those_of_one_unbroken_process(runs, unbroken):
    saved = torch.load(runs.out / "checkpoint.pt")
    assert saved["step"] == EPOCHS * STEPS_PER_EPOCH
    torch.testing.assert_close(saved["model"], unbroken.weights, rtol=0, atol=1e-4)


def test_validation_counts_each_row_once_and_no_padding(runs, unbroken):
    count = ddp.FILES["validation"]
    assert all(count % ddp.BATCH % ranks for ranks in (2, 3))
    assert runs.killed.said + runs.resumed.said[1:] == [
        f"epoch {epoch}: {right} of {count} validation rows right"
        for epoch, right in enumerate(unbroken.right)
    ]
    assert unbroken.right[-1] > 0.8 * count
