"""Datasets for Keras's `fit`, `evaluate` and `predict`. `Dataset.to_keras` has the rules."""

from headrace._core.errors import MissingPackageError
from headrace._core.packages import needing

with needing("keras", "to_keras"):
    import keras

if tuple(map(int, keras.__version__.split(".")[:2])) < (3, 12):
    raise MissingPackageError(
        f"to_keras needs keras 3.12 or later, not {keras.__version__}: pip install -U keras",
        name="keras",
    )

from headrace.bridges._keras.hooks import KerasDataset

__all__ = ["KerasDataset"]
