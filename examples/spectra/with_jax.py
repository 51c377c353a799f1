"""In JAX. The iterator of `to_jax` has the position."""

from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp

import headrace as hr
from examples.spectra.model import RATE, first_weights
from examples.spectra.progress import Progress


def logits(weights: list[Any], x: Any) -> Any:
    w1, b1, w2, b2 = weights
    return jnp.tanh(x.reshape(len(x), -1) @ w1 + b1) @ w2 + b2


def loss_of(weights: list[Any], x: Any, y: Any) -> Any:
    return -(y * jax.nn.log_softmax(logits(weights, x))).sum(1).mean()


@jax.jit  # type: ignore[untyped-decorator]
def learn(weights: list[Any], x: Any, y: Any) -> tuple[list[Any], Any]:
    loss, slopes = jax.value_and_grad(loss_of)(weights, x, y)
    return jax.tree.map(lambda weight, slope: weight - RATE * slope, weights, slopes), loss


def train(training: hr.Dataset, validation: hr.Dataset, progress: Progress) -> float:
    weights = first_weights(training)

    with iter(training.repeat().to_jax()) as batches:
        if saved := progress.restore():
            weights, position = saved
            batches.load_state_dict(position)
        for x, y in islice(batches, progress.left):
            weights, loss = learn(weights, x, y)
            if progress.advance(loss):
                progress.save(weights, batches.state_dict())

    is_right = jax.jit(lambda x, y: logits(weights, x).argmax(1) == y.argmax(1))
    return float(jnp.concatenate([is_right(x, y) for x, y in validation.to_jax()]).mean())
