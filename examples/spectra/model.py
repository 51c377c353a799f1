"""The classifier has one hidden layer, and learns by plain gradient descent."""

import numpy as np

import headrace as hr
from examples.spectra.pipeline import Array

HIDDEN, RATE = 16, 0.5


def sizes(batches: hr.Dataset) -> tuple[int, int]:
    """How many numbers go in, and how many classes come out."""
    (_, rows, columns), (_, classes) = (spec.shape for spec in batches.element_spec)
    return rows * columns, classes


def first_weights(batches: hr.Dataset) -> list[Array]:
    inputs, classes = sizes(batches)
    rng = np.random.default_rng(0)
    shapes = [(inputs, HIDDEN), (HIDDEN,), (HIDDEN, classes), (classes,)]
    return [0.05 * rng.standard_normal(shape, np.float32) for shape in shapes]
