"""In Keras, on any backend. `fit` keeps its iterator to itself, so the position is a count."""

from typing import Any

import keras

import headrace as hr
from examples.spectra.model import HIDDEN, RATE, sizes
from examples.spectra.progress import Progress


class Saving(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress = progress

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        if self.progress.advance(logs["loss"]):
            self.progress.save(self.model.get_weights())


def train(training: hr.Dataset, validation: hr.Dataset, progress: Progress) -> float:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(training.element_spec[0].shape[1:]),
            keras.layers.Flatten(),
            keras.layers.Dense(HIDDEN, "tanh"),
            keras.layers.Dense(sizes(training)[1], "softmax"),
        ]
    )
    model.compile(keras.optimizers.SGD(RATE), "categorical_crossentropy", metrics=["accuracy"])

    if saved := progress.restore():
        model.set_weights(saved[0])
    if progress.left:
        batches = training.repeat().skip(progress.step).take(progress.left).prefetch(2)
        model.fit(batches.to_keras(), callbacks=[Saving(progress)], shuffle=False, verbose=0)

    return float(model.evaluate(validation.to_keras(), verbose=0, return_dict=True)["accuracy"])
