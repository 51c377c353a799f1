"""What to_keras must do on a backend. Keras takes one in a process, so test_backends runs this."""

import re
from functools import cache

import keras
import numpy as np
import pytest
from bridges.keras.recording import KINDS, ROWS, Told, X, firsts, recording, shuffled, uneven
from keras.callbacks import BackupAndRestore

import headrace as hr

# Keras's own predict causes this on PyTorch, for arrays too.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation doesn't accept a copy")


def compiled(*layers, **options):
    model = keras.Sequential(list(layers) or [keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e-3), "mse", **options)
    return model


BACKEND = keras.backend.backend()
SEVERAL = pytest.param(
    3,
    marks=pytest.mark.skipif(
        BACKEND == "torch" and keras.__version__.startswith("3.12"), reason="Keras refuses it"
    ),
)


@cache
def model_of(together):
    """Compiling takes longer than any fit here, so tests that look only at batches share one."""
    return recording(steps_per_execution=together)


def fitted(ds, *callbacks, together=1, **options):
    told = Told()
    model_of(together).fit(ds.to_keras(), callbacks=[told, *callbacks], **{"verbose": 0} | options)
    return told


class Crash(keras.callbacks.Callback):
    """After a number of the model's calls."""

    def __init__(self, after):
        self.left = after

    def on_train_batch_end(self, batch, logs):
        self.left -= 1
        if not self.left:
            raise InterruptedError


def crashed(ds, backup, after, **options):
    told = Told()
    with pytest.raises(InterruptedError):
        fitted(ds, told, backup, Crash(after), **options)
    model_of(options.get("together", 1))._initial_epoch = None  # As in a new process.
    return told


def test_each_epoch_is_the_datasets_own():
    ds = shuffled()
    next(iter(ds))
    told = fitted(ds, epochs=3)
    assert told.steps == 6
    assert told.epochs == [firsts(ds, epoch) for epoch in range(3)]
    assert len(set(map(tuple, told.epochs))) == 3
    assert [int(x[0, 0]) for x, _ in ds] == firsts(ds, 3)


def test_a_second_fit_goes_on_to_new_orders():
    ds = shuffled()
    assert [fitted(ds.prefetch(1)).epochs[0] for _ in range(2)] == [firsts(ds, 0), firsts(ds, 1)]
    assert fitted(ds, initial_epoch=2, epochs=3).epochs == [firsts(ds, 2)]


@pytest.mark.parametrize("together", [1, SEVERAL])
def test_epochs_of_unknown_length_run_to_their_ends(together, capsys):
    told = fitted(uneven(), epochs=3, together=together, verbose=2)
    assert told.steps is None
    assert told.epochs == [firsts(uneven(), epoch) for epoch in range(3)]
    assert list(map(len, told.epochs)) == [5, 8, 5]
    if together == 1:
        assert re.findall(r"^\d+/\d+", capsys.readouterr().out, re.M) == ["5/5", "8/8", "5/5"]


def test_an_endless_dataset_goes_on_from_epoch_to_epoch():
    told = fitted(shuffled().repeat(), epochs=3, steps_per_epoch=4)
    assert told.batches == firsts(shuffled().repeat(2), 0)


def test_steps_per_epoch_cuts_a_pass_into_epochs():
    first, second = (firsts(uneven(), epoch) for epoch in range(2))
    with pytest.warns(UserWarning, match="ran out of data") as caught:
        told = fitted(uneven(), epochs=4, steps_per_epoch=5)
    assert told.epochs == [first, second[:5], second[5:], firsts(uneven(), 2)]
    assert sum("ran out" in str(each.message) for each in caught) == 1
    assert list(map(len, fitted(uneven().repeat(), epochs=4, steps_per_epoch=5).epochs)) == [5] * 4


PLANS = [("known", None), ("unknown", None), ("endless", 4), ("known", 4), ("unknown", 4)]


@pytest.mark.filterwarnings("ignore:Your input ran out of data before")
@pytest.mark.parametrize("together", [1, SEVERAL])
@pytest.mark.parametrize(("kind", "steps"), PLANS)
def test_initial_epoch(kind, steps, together):
    options = {"epochs": 5, "steps_per_epoch": steps, "together": together}
    whole = fitted(KINDS[kind](), **options).epochs
    assert fitted(KINDS[kind](), initial_epoch=3, **options).epochs == whole[3:]


@pytest.mark.filterwarnings("ignore:Your input ran out of data before")
@pytest.mark.slow
@pytest.mark.parametrize("together", [1, SEVERAL])
@pytest.mark.parametrize(("kind", "steps"), PLANS)
def test_a_backup_at_each_step(kind, steps, together, tmp_path):
    options = {"epochs": 3 if steps else 2, "steps_per_epoch": steps, "together": together}
    whole = fitted(KINDS[kind](), **options).epochs
    seen = []
    for _ in range(sum(-(-len(epoch) // together) for epoch in whole)):
        seen += crashed(KINDS[kind](), BackupAndRestore(tmp_path, 1), 1, **options).batches
    assert fitted(KINDS[kind](), BackupAndRestore(tmp_path, 1), **options).epochs == []
    assert seen == [row for epoch in whole for row in epoch]


def test_a_backup_has_the_seed_and_the_epochs_of_an_earlier_fit(tmp_path):
    ds = shuffled(seed=None)
    fitted(ds)
    crashed(ds, BackupAndRestore(tmp_path), 8, epochs=3)
    again = shuffled(seed=None)
    told = fitted(again, BackupAndRestore(tmp_path), epochs=3)
    assert told.epochs == [firsts(ds, 2), firsts(ds, 3)]
    assert fitted(again).epochs == [firsts(ds, 4)]


def test_a_backup_keeps_its_meaning_when_save_freq_changes(tmp_path):
    crashed(shuffled(), BackupAndRestore(tmp_path), 7, epochs=2)
    crashed(shuffled(), BackupAndRestore(tmp_path, 100), 1, epochs=2)
    told = fitted(shuffled(), BackupAndRestore(tmp_path, 100), epochs=2)
    assert told.epochs == [firsts(shuffled(), 1)]


def test_validation_has_the_epoch_of_the_fit():
    options = {"epochs": 4, "validation_freq": 2, "validation_steps": 2}
    expected = [firsts(shuffled(5), epoch)[1] for epoch in (1, 3)]
    for start in (0, 2):
        held_out = shuffled(5).to_keras()
        told = fitted(shuffled(), validation_data=held_out, initial_epoch=start, **options)
        assert told.validated == expected[start // 2 :]


def test_a_resume_over_random_access_makes_no_row_again():
    made = []

    def noted(x, y):
        made.append(int(x[0]))
        return x, y

    rows = hr.Dataset.from_tensor_slices((X, 2 * X))
    ds = rows.repeat().map(noted, output_signature=rows.element_spec).batch(2)
    assert fitted(ds, initial_epoch=2200, epochs=2201, steps_per_epoch=2).epochs == [[0, 2]]
    assert len(made) < 100


def test_a_keras_that_does_not_tell_the_epoch_is_refused(monkeypatch):
    hooked = keras.callbacks.CallbackList.on_train_begin
    monkeypatch.setattr(keras.callbacks.CallbackList, "on_train_begin", hooked.__wrapped__)
    with pytest.raises(hr.StateError, match="in a way that to_keras does not know"):
        fitted(shuffled())


@pytest.mark.parametrize("together", [SEVERAL])
def test_evaluate_predict_and_validation_agree_with_arrays(together):
    ds = hr.Dataset.from_tensor_slices((X, 2 * X)).batch(4)
    model = compiled(steps_per_execution=together)
    log = model.fit(shuffled().to_keras(), validation_data=ds.to_keras(), epochs=2, verbose=0)
    loss = float(model.evaluate(X, 2 * X, batch_size=4, verbose=0))
    assert float(model.evaluate(ds.to_keras(), verbose=0)) == pytest.approx(loss, rel=1e-4)
    assert float(log.history["val_loss"][-1]) == pytest.approx(loss, rel=1e-4)
    for given in (ds, ds.map(lambda x, y: x)):
        np.testing.assert_allclose(
            model.predict(given.to_keras(), verbose=0), model.predict(X, verbose=0), rtol=1e-5
        )


def test_each_predict_has_new_draws():
    ds = hr.Dataset.from_tensor_slices(X).batch(4)
    noisy = ds.random_map(lambda x, rng: rng.random(x.shape, np.float32), seed=0)
    model = compiled(keras.layers.Identity())
    for epoch in range(2):
        expected = np.concatenate(list(noisy.iterator(epoch)))
        np.testing.assert_array_equal(model.predict(noisy.to_keras(), verbose=0), expected)


def test_class_weight_counts():
    labels = np.arange(ROWS) % 2
    ds = hr.Dataset.from_tensor_slices((X, labels)).batch(ROWS)
    model = compiled(keras.layers.Dense(1, kernel_initializer="zeros"))
    log = model.fit(ds.to_keras(), class_weight={0: 1.0, 1: 6.0}, verbose=0)
    assert float(log.history["loss"][0]) == pytest.approx(3.0)


def test_named_and_sparse_inputs():
    sparse = hr.SparseTensor([[0, 1], [2, 0]], np.float32([5, 7]), [3, 2])
    ds = hr.Dataset.from_tensor_slices({"b": sparse, "a": np.ones((3, 2), np.float32)}).batch(2)
    given = {name: keras.Input((2,), name=name) for name in "ab"}
    ones = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Model(given, 10 * ones(given["a"]) + ones(given["b"]))
    assert model.predict(ds.to_keras(), verbose=0).ravel().tolist() == [25, 20, 27]


def test_ragged_inputs():
    ds = hr.Dataset.from_tensors(hr.RaggedTensor(np.float32([1, 2, 3]), [0, 1, 3]))

    class Sum(keras.Model):
        def call(self, rows):
            return keras.ops.sum(rows, axis=1)

    if keras.backend.backend() == "tensorflow":
        assert Sum().predict(ds.to_keras(), verbose=0).tolist() == [1, 5]
    else:
        with pytest.raises(hr.SpecError, match=r"is ragged.*to_tensor"):
            Sum().predict(ds.to_keras(), verbose=0)
    dense = ds.map(hr.RaggedTensor.to_tensor)
    assert Sum().predict(dense.to_keras(), verbose=0).tolist() == [1, 5]


def test_a_cache_is_filled_by_the_first_epoch():
    calls = []

    def counted(x, y):
        calls.append(x)
        return x, y

    ds = hr.Dataset.from_tensor_slices((X, 2 * X))
    ds = ds.map(counted, output_signature=ds.element_spec).cache().batch(2)
    model = compiled(keras.Input((1,)), keras.layers.Dense(1))
    model.fit(ds.to_keras(), verbose=0)
    calls.clear()
    model.fit(ds.to_keras(), verbose=0)
    assert calls == []


def test_a_bad_cell_keeps_its_place(tmp_path):
    (path := tmp_path / "t.txt").write_text("1 2\n" * 40 + "3 x\n")
    ds = hr.TableDataset(path).batch(4).map(lambda rows: (rows[:, :1], rows[:, 1:]))
    with pytest.raises(Exception, match=r"t\.txt:41"):
        compiled().fit(ds.to_keras(), verbose=0)


def test_refusals():
    with pytest.raises(hr.ArgumentError, match=r"field \[1\] is a scalar. Call batch"):
        hr.Dataset.from_tensor_slices((X, X[:, 0])).to_keras()
    rows = hr.Dataset.from_tensor_slices(X).map(lambda x: (x, 1.0))
    with pytest.raises(hr.ArgumentError, match=r"field \[1\] is a scalar. Call batch"):
        compiled().fit(rows.to_keras(), verbose=0)
    with pytest.raises(hr.ArgumentError, match="y= has no use"):
        compiled().fit(shuffled().to_keras(), X, verbose=0)


@pytest.mark.skipif(BACKEND == "tensorflow", reason="TensorFlow has strings")
def test_text_names_its_field():
    ds = hr.Dataset.from_tensor_slices({"word": ["a", "b"]}).batch(2)
    with pytest.raises(hr.ArgumentError, match=r"field \['word'\] is string"):
        compiled().predict(ds.to_keras(), verbose=0)


@pytest.mark.parametrize(("value", "dtype"), [(2**32 + 7, "int64"), (1e39, "float64")])
def test_a_large_number_is_kept_or_refused(value, dtype):
    ds = hr.Dataset.from_tensors(np.array([[value]], dtype))
    model = compiled(keras.Input((1,), dtype=dtype), keras.layers.Identity(dtype=dtype))
    try:
        found = model.predict(ds.to_keras(), verbose=0).item()
    except hr.SpecError as error:
        found = value if "does not fit" in str(error) else None
    assert found == value
