"""Hugging Face's Trainer in one process."""

import gc
import json
import shutil
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
import torch
import transformers
from tiers import first
from trainers.transformers_job import MADE, At, Model, arguments, dataset, row, steps

import headrace as hr
from headrace.bridges.transformers import Trainer, TrainerMixin


@pytest.fixture(scope="module", autouse=True)
def quick_training():
    """Threads, and the garbage collection in each `train`, would take most of the time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    gc.freeze()
    yield
    torch.set_num_threads(threads)
    gc.unfreeze()


def trained(folder, data, resume=None, callbacks=(), collator=None, dropout=0.3, **options):
    MADE.clear()
    args = arguments(folder, **options)
    trainer = Trainer(Model(dropout), args, collator, data, callbacks=list(callbacks))
    trainer.train(resume if resume in (None, True) else str(resume))
    return trainer


def assert_same_end(trainer, unbroken):
    assert steps(trainer) == steps(unbroken)
    assert torch.equal(trainer.model.table.weight, unbroken.model.table.weight)


def epochs(data, count):
    return [[batch["index"].tolist() for batch in data.iterator(epoch=at)] for at in range(count)]


@pytest.mark.parametrize(
    "case",
    first(
        2,
        [
            ("known", {"num_train_epochs": 2, "gradient_accumulation_steps": 2}),
            ("unknown", {"max_steps": 7, "gradient_accumulation_steps": 2}),
            ("unknown", {"max_steps": 12}),
            ("unknown", {"max_steps": 8, "gradient_accumulation_steps": 3}),
            ("unknown", {"max_steps": 12, "save_strategy": "epoch"}),
            ("known", {"num_train_epochs": 2.5}),
            ("known", {"max_steps": 12}),
            ("known", {"max_steps": 12, "restore_callback_states_from_checkpoint": True}),
            ("known", {"num_train_epochs": 3, "save_strategy": "epoch"}),
            ("known", {"num_train_epochs": 3, "gradient_accumulation_steps": 3}),
            ("endless", {"max_steps": 6, "gradient_accumulation_steps": 2}),
        ],
    ),
    ids=str,
)
def test_every_checkpoint_resumes_exactly_and_makes_no_row_again(tmp_path, case):
    kind, options = case
    unbroken = trained(tmp_path / "whole", dataset(kind, 28), **options)
    checkpoints = list(tmp_path.glob("whole/checkpoint-*"))
    assert len(checkpoints) > 2
    for checkpoint in checkpoints:
        resumed = trained(tmp_path / "rest", dataset(kind, 28), checkpoint, **options)
        assert_same_end(resumed, unbroken)
        assert list(chain(*resumed.model.seen)) == MADE


@pytest.mark.parametrize("kind", ["known", "unknown"])
@pytest.mark.parametrize("accumulation", [2, 3])
def test_the_short_last_group_of_an_epoch_is_a_step(tmp_path, kind, accumulation):
    data = dataset(kind)
    passes = epochs(data, 4)
    assert kind == "known" or len(set(map(len, passes))) > 1
    groups = [
        own[at : at + accumulation] for own in passes for at in range(0, len(own), accumulation)
    ]
    options = {"max_steps": len(groups), "gradient_accumulation_steps": accumulation}
    trainer = Trainer(Model(), arguments(tmp_path, save_strategy="no", **options), None, data)
    seen, found = trainer.model.seen, []
    trainer.add_callback(At("on_step_begin", None, lambda _: seen.clear()))
    trainer.add_callback(At("on_step_end", None, lambda _: found.append(list(seen))))
    trainer.train()
    assert found == groups
    assert trainer.args.gradient_accumulation_steps == accumulation


def test_it_trains_as_the_trainer_does_on_the_same_rows(tmp_path):
    options = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "save_strategy": "no"}
    ours = trained(tmp_path, dataset("ordered", 28), dropout=0, **options)

    class InOrder(Trainer):
        def _get_train_sampler(self, data):
            return torch.utils.data.SequentialSampler(data)

    rows = [row(index) for index in range(28)]
    sizes = {"per_device_train_batch_size": 6, "per_device_eval_batch_size": 6}
    usual = InOrder(Model(), arguments(tmp_path, **options | sizes), train_dataset=rows)
    usual.train()
    assert_same_end(ours, usual)
    assert ours.num_examples(ours.get_train_dataloader()) == 28
    assert ours.get_total_train_batch_size(ours.args) == 12

    expected, found = usual.predict(rows), ours.predict(dataset("ordered", 28))
    np.testing.assert_equal(found[:2], expected[:2])
    assert found.metrics["test_loss"] == pytest.approx(expected.metrics["test_loss"])
    speed = found.metrics["test_samples_per_second"]
    assert speed * found.metrics["test_runtime"] == pytest.approx(28, abs=speed * 1e-4)


def test_a_half_written_checkpoint_is_passed_over(tmp_path):
    unbroken = trained(tmp_path, dataset("known"), max_steps=4)
    (tmp_path / "checkpoint-4/trainer_state.json").write_text('{"epoch": ')
    (tmp_path / "checkpoint-3/trainer_state.json").unlink()
    resumed = trained(tmp_path, dataset("known"), True, max_steps=4)
    assert resumed.model.seen == unbroken.model.seen[2:]
    assert_same_end(resumed, unbroken)


@pytest.mark.parametrize("harm", ["missing", "cut", "of another step"])
def test_a_checkpoint_without_its_position_is_refused(tmp_path, harm):
    data, file = dataset("known", 18), tmp_path / "checkpoint-4/headrace_state.json"
    trained(tmp_path, data, max_steps=5)
    file.unlink()
    if harm == "cut":
        file.write_text("{")
    elif harm == "of another step":
        shutil.copy(tmp_path / "checkpoint-3" / file.name, file)
    with pytest.raises(hr.StateError, match="ignore_data_skip=True"):
        trained(tmp_path, data, file.parent, max_steps=5)
    resumed = trained(tmp_path, data, file.parent, max_steps=5, ignore_data_skip=True)
    assert resumed.model.seen == epochs(data, 2)[1][:1]
    assert resumed.args.ignore_data_skip


def test_a_checkpoint_of_another_pipeline_is_refused(tmp_path):
    trained(tmp_path, dataset("known"), max_steps=1)
    with pytest.raises(hr.StateError):
        trained(tmp_path, dataset("ordered"), True, max_steps=2)


def test_the_accumulation_may_change_at_a_resume(tmp_path):
    data = dataset("known", 28)
    trained(tmp_path, data, num_train_epochs=3)
    options = {"num_train_epochs": 3, "gradient_accumulation_steps": 3}
    resumed = trained(tmp_path, data, tmp_path / "checkpoint-7", **options)
    assert resumed.model.seen == list(chain(*epochs(data, 3)))[7:]
    again = trained(tmp_path, data, tmp_path / "checkpoint-9", **options)
    assert_same_end(again, resumed)
    assert not again.args.ignore_data_skip


def test_an_epoch_that_a_callback_stopped_stays_stopped(tmp_path):
    stop = [At("on_step_end", 2, lambda control: setattr(control, "should_epoch_stop", True))]
    unbroken = trained(tmp_path, dataset("known", 28), None, stop, num_train_epochs=2)
    resumed = trained(tmp_path, dataset("known", 28), tmp_path / "checkpoint-2", num_train_epochs=2)
    assert resumed.model.seen == unbroken.model.seen[2:]
    assert_same_end(resumed, unbroken)


def test_a_step_that_was_cut_short_is_taken_again(tmp_path):
    stop = [At("on_substep_end", 2, lambda control: setattr(control, "should_training_stop", True))]
    options = {"num_train_epochs": 1, "gradient_accumulation_steps": 2, "save_strategy": "epoch"}
    trained(tmp_path, dataset("known"), None, stop, **options)
    resumed = trained(tmp_path, dataset("known"), True, **options)
    assert resumed.model.seen == epochs(dataset("known"), 1)[0][4:]


@pytest.mark.skipif(transformers.__version__ < "5", reason="it has no checkpoints on a signal")
@pytest.mark.parametrize("event", ["on_step_begin", "on_pre_optimizer_step"])
def test_a_checkpoint_on_a_signal_resumes_at_the_unfinished_step(tmp_path, event):
    options = {"max_steps": 5, "save_strategy": "no"}
    args = arguments(tmp_path, enable_jit_checkpoint=True, **options)
    trainer = Trainer(Model(), args, train_dataset=dataset("known", 18))
    [manager] = [c.jit_manager for c in trainer.callback_handler.callbacks if "JIT" in str(c)]
    request = At(event, 3, lambda _: setattr(manager, "is_checkpoint_requested", True))
    trainer.callback_handler.callbacks.insert(0, request)
    trainer.train()
    resumed = trained(tmp_path, dataset("known", 18), tmp_path / "checkpoint-3", **options)
    assert resumed.model.seen == epochs(dataset("known", 18), 2)[1][:2]


def test_data_in_no_fixed_order_is_trained_on_and_evaluated_but_has_no_position(tmp_path):
    data = hr.Dataset.range(12).map(row, num_parallel_calls=2, deterministic=False).batch(5)
    trainer = trained(tmp_path, data, max_steps=2, gradient_accumulation_steps=2)
    assert sorted(chain(*trainer.model.seen)) == list(range(12))
    assert sorted(trainer.predict(data).predictions[1]) == list(range(12))
    with pytest.raises(hr.StateError, match="no position"):
        trained(tmp_path, data, True, max_steps=3)


def test_a_cache_is_sealed_by_the_first_epoch(tmp_path):
    data = hr.Dataset.range(12).map(row).cache().batch(6)
    trained(tmp_path, data, num_train_epochs=3, save_strategy="no")
    assert list(range(12)) == MADE


def test_a_collator_gets_rows_without_unused_columns_and_resumes_with_its_draws(tmp_path):
    def collator(rows):
        assert [set(one) for one in rows] == [{"index", "input_ids", "labels"}] * 6
        batch = transformers.default_data_collator(rows)
        return batch | {"input_ids": batch["input_ids"] * torch.randint(2, (6, 4))}

    options = {"collator": collator, "max_steps": 4}
    unbroken = trained(tmp_path, dataset("known"), **options)
    resumed = trained(tmp_path, dataset("known"), tmp_path / "checkpoint-2", **options)
    assert_same_end(resumed, unbroken)


@pytest.mark.parametrize("remove", [True, False])
@pytest.mark.parametrize("label", [np.int8(1), np.float64(0.5)])
def test_without_a_collator_a_batch_is_what_the_default_one_gives(tmp_path, remove, label):
    rows = [{"input_ids": np.arange(3), "label": label.item(), "text": "a", "more": 1}] * 2
    args = arguments(tmp_path, remove_unused_columns=remove)
    data = hr.Dataset.from_tensors(rows[0] | {"label": label, "more": np.int64(1)}).repeat(2)
    [found] = Trainer(Model(), args).get_test_dataloader(data.batch(2))
    [expected] = Trainer(Model(), args).get_test_dataloader(rows)
    torch.testing.assert_close(found, expected)


def test_a_loader_keeps_its_collate_fn(tmp_path):
    def loader(kind):
        return dataset(kind, 8).to_dataloader(collate_fn=lambda b: b | {"index": -b["index"]})

    args = arguments(tmp_path, num_train_epochs=1)
    trainer = Trainer(Model(), args, train_dataset=loader("ordered"))
    trainer.train()
    expected = [-index for index in range(8)]
    assert list(chain(*trainer.model.seen)) == expected
    assert trainer.predict(loader("ordered")).predictions[1].tolist() == expected


def test_a_dict_of_datasets_is_evaluated_during_training(tmp_path):
    data = {"ours": dataset("known", 13), "usual": [row(index) for index in range(5)]}
    trainer = Trainer(
        Model(),
        arguments(tmp_path, max_steps=2, eval_strategy="steps", eval_steps=1),
        train_dataset=dataset("known"),
        eval_dataset=data,
        compute_metrics=lambda found: {"rows": sorted(found.predictions[1].tolist())},
    )
    trainer.train()
    logs = json.loads((tmp_path / "checkpoint-2/trainer_state.json").read_text())["log_history"]
    for name, count in ("ours", 13), ("usual", 5):
        key = f"eval_{name}_rows"
        assert [log[key] for log in logs if key in log] == [list(range(count))] * 2
    assert trainer.evaluate({"other": dataset("known", 2)})["eval_other_rows"] == [0, 1]


def test_rows_and_tuples_are_refused(tmp_path):
    rows = hr.Dataset.range(6).map(row)
    with pytest.raises(hr.ArgumentError, match=r"training has no batches. End it with batch\(n\)"):
        trained(tmp_path, rows)
    with pytest.raises(hr.ArgumentError, match="must be a dict, not a tuple"):
        trained(tmp_path, hr.Dataset.range(6).enumerate().batch(2))
    assert trained(tmp_path, rows.batch(6), max_steps=1).model.seen == [list(range(6))]


def test_the_mixin_must_come_first():
    with pytest.raises(TypeError, match="Put it first in the bases of Late"):
        type("Late", (transformers.Trainer, TrainerMixin), {})


@pytest.mark.slow
def test_the_mixin_generates_with_a_seq2seq_trainer(tmp_path):
    class Ours(TrainerMixin, transformers.Seq2SeqTrainer): ...

    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=7, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config)
    options = {"predict_with_generate": True, "generation_max_length": 5, "max_steps": 2}
    options |= {"per_device_eval_batch_size": 6}
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, **options)
    trainer = Ours(model, args, train_dataset=dataset("known"))
    trainer.train()
    found = trainer.predict(dataset("ordered", 12))
    expected = trainer.predict([row(index) for index in range(12)])
    np.testing.assert_equal(found[:2], expected[:2])
    assert found.metrics["test_loss"] == pytest.approx(expected.metrics["test_loss"])


def test_without_transformers_the_import_says_what_to_install():
    code = "import sys; sys.modules['transformers'] = None; import headrace.bridges.transformers"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "MissingPackageError" in ran.stderr
    assert "pip install transformers[torch]" in ran.stderr
