"""In TensorFlow, under the current strategy. The iterator of `distribute` has the position."""

from itertools import islice
from typing import Any

import tensorflow as tf

import headrace as hr
from examples.spectra.model import RATE, first_weights
from examples.spectra.progress import Progress
from headrace.bridges.tensorflow import distribute


def logits(weights: list[Any], x: Any) -> Any:
    w1, b1, w2, b2 = weights
    return tf.tanh(tf.reshape(x, (-1, w1.shape[0])) @ w1 + b1) @ w2 + b2


def loss_and_slopes(weights: list[Any], x: Any, y: Any) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(y, logits(weights, x)))
    return loss, tape.gradient(loss, weights)


@tf.function  # type: ignore[untyped-decorator]
def learn(strategy: Any, weights: list[Any], x: Any, y: Any) -> Any:
    results = strategy.run(lambda x, y: loss_and_slopes(weights, x, y), (x, y))
    loss, slopes = tf.nest.map_structure(lambda each: strategy.reduce("mean", each, None), results)
    for weight, slope in zip(weights, slopes, strict=True):
        weight.assign_sub(RATE * slope)
    return loss


def train(training: hr.Dataset, validation: hr.Dataset, progress: Progress) -> float:
    strategy = tf.distribute.get_strategy()
    values = first_weights(training)

    with iter(distribute(training.repeat(), strategy)) as batches:
        if saved := progress.restore():
            values, position = saved
            batches.load_state_dict(position)
        weights = [tf.Variable(value) for value in values]
        for x, y in islice(batches, progress.left):
            if progress.advance(learn(strategy, weights, x, y)):
                progress.save([weight.numpy() for weight in weights], batches.state_dict())

    right = [
        tf.argmax(logits(weights, x), 1) == tf.argmax(y, 1) for x, y in validation.to_tensorflow()
    ]
    return float(tf.concat(right, 0).numpy().mean())
