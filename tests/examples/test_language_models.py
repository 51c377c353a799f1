import json
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from loopback import needs_glibc, pinned_environment

import headrace as hr

sys.path.append(str(Path(__file__).parents[2]))

from examples import chat, pretrain, tiny_gpt
from tests.examples.launching import heard, torchrun

DOCUMENTS = [np.random.default_rng(n).integers(1, 400, n, np.int32) for n in (9, 30, 2, 41, 17, 64)]


def packed(strategy):
    rows = hr.Dataset.from_source(DOCUMENTS).pack(64, strategy=strategy)
    return next(iter(rows.batch(9).to_dataloader()))


def own_loss(batch):
    return tiny_gpt.make_model()[0](batch)[0]


def llamas_loss(attention, batch):
    """With the lines of the manual."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=400, hidden_size=32, intermediate_size=32, num_hidden_layers=2,
        num_attention_heads=2, initializer_range=0.5, attn_implementation=attention,
    )  # fmt: skip
    page = (Path(__file__).parents[2] / "docs/language-models.md").read_text()
    names = {"torch": torch, "batch": batch, "model": transformers.LlamaForCausalLM(config)}
    exec(page.partition("## The mask")[2].split("```")[1].removeprefix("py"), names)
    return names["loss"] * (names["labels"][:, 1:] >= 0).sum()


@pytest.mark.parametrize(
    "loss", [own_loss, partial(llamas_loss, "sdpa"), partial(llamas_loss, "eager")]
)
@pytest.mark.parametrize("strategy", ["first_fit", "best_fit"])
def test_the_loss_of_packed_rows_is_that_of_the_documents_alone(loss, strategy):
    alone = 0
    for ids in map(torch.tensor, DOCUMENTS):
        own = {"segment_ids": torch.ones_like(ids), "position_ids": torch.arange(len(ids))}
        alone += loss({key: row[None] for key, row in (own | {"input_ids": ids}).items()})
    batch = packed(strategy)
    assert len(batch["input_ids"]) == 3
    torch.testing.assert_close(loss(batch), alone, rtol=1e-5, atol=0)
    unmasked = loss(batch | {"segment_ids": torch.ones_like(batch["segment_ids"])})
    assert not torch.isclose(unmasked, alone, rtol=1e-5)


def test_chat_learns_only_the_assistants_words(tmp_path):
    tokenizer = chat.generate(path := tmp_path / "chats.jsonl")
    labels = np.concatenate([batch["labels"].ravel() for batch in chat.batches(path, tokenizer)])
    answers = [json.loads(line)["messages"][1]["content"] for line in path.read_text().splitlines()]
    learned = tokenizer.decode(labels[labels >= 0]).removesuffix("<end>").split("<end>")
    assert sorted(learned) == sorted(f" {answer}" for answer in answers)
    first, last = chat.main(epochs=2)
    assert last < first


@needs_glibc
@pytest.mark.slow
def test_pretraining_is_killed_on_two_ranks_and_goes_on_on_four(tmp_path):
    env = pinned_environment(tmp_path) | {"GLOO_SOCKET_IFNAME": "lo", "TMPDIR": str(tmp_path)}
    arguments = ["pretrain", f"--out={tmp_path}", "--steps=60"]
    with torchrun(2, arguments, env | {"HALT_AFTER": "27"}) as job:
        killed = heard(job, 2)
        job.kill()
        assert job.wait() == -signal.SIGKILL
    with torchrun(4, arguments, env | {"HALT_AFTER": "0"}) as job:
        resumed = heard(job, 4)
        assert job.wait() == 0
    assert resumed.said[0] == "continuing after step 20 on 4 ranks"
    unbroken = np.array([batch["input_ids"] for batch in pretrain.batches(tmp_path / "data", 60)])
    np.testing.assert_array_equal(killed.batches, unbroken[:27])
    np.testing.assert_array_equal(resumed.batches, unbroken[20:])
    assert float(resumed.said[-1].split()[-1]) < float(killed.said[0].split()[-1])
