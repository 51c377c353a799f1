"""A model whose callback learns exactly which batches it was trained on."""

import keras
import numpy as np

import headrace as hr

ROWS = 22
X = np.arange(ROWS, dtype=np.float32)[:, None]
KEPT = 8
"""The latest batches that the metric holds, which is more than one execution has."""


def shuffled(seed=1):
    return hr.Dataset.from_tensor_slices((X, 2 * X)).shuffle(ROWS, seed=seed).batch(4)


def uneven():
    """Of unknown length. Its first epochs have 5, 8, 5 and 7 batches."""
    rows = hr.Dataset.from_tensor_slices(X).shuffle(ROWS, seed=1)
    drawn = rows.random_map(lambda x, rng: (x, rng.random()), seed=4)
    return drawn.filter(lambda x, draw: draw < 0.5).map(lambda x, draw: (x, 2 * x)).batch(2)


KINDS = {"known": shuffled, "unknown": uneven, "endless": lambda: shuffled().repeat()}


def firsts(ds, epoch):
    return [int(x[0, 0]) for x, _ in ds.iterator(epoch)]


class Firsts(keras.metrics.Metric):
    """The first rows of the latest batches, with the newest last."""

    def __init__(self):
        super().__init__(name="firsts")
        self.rows = self.add_variable((KEPT,), "zeros")
        self.count = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.rows.assign(keras.ops.concatenate([self.rows.value[1:], y_true[0] / 2]))
        self.count.assign(self.count.value + 1)

    def result(self):
        return {"count": self.count.value} | {f"row{at}": self.rows.value[at] for at in range(KEPT)}


class Told(keras.callbacks.Callback):
    """The step count that Keras knows, and the first row of each batch that it trains on."""

    def on_train_begin(self, logs):
        self.steps, self.epochs, self.validated = self.params["steps"], [], []

    def on_epoch_begin(self, epoch, logs):
        self.epochs.append([])

    def on_train_batch_end(self, batch, logs):
        new = round(float(logs["count"])) - len(self.epochs[-1])
        self.epochs[-1] += [round(float(logs[f"row{at}"])) for at in range(KEPT - new, KEPT)]

    def on_test_end(self, logs):
        self.validated.append(round(float(logs[f"row{KEPT - 1}"])))

    @property
    def batches(self):
        return [row for epoch in self.epochs for row in epoch]


def recording(**options):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.Adam(0.01), "mse", metrics=[Firsts()], **options)
    return model
