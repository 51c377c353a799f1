"""Checks for your own pipelines."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.errors import StateError
from headrace._core.sparse import SparseTensor
from headrace._core.values import Optional
from headrace._dataset import Dataset

__all__ = ["assert_resumes"]


def assert_resumes(dataset: Dataset | Callable[[], Dataset], steps: int = 200) -> None:
    """Stops a pass at every step, resumes it in a new iterator, and compares all that follows.

    It fails where a function or generator keeps a state of its own, or draws its own random
    numbers. Given a function, it builds the dataset anew each time, as a new process would.
    It looks at the first `steps` elements, and its time grows with their square.

    >>> import headrace.testing
    >>> headrace.testing.assert_resumes(hr.Dataset.range(20).shuffle(5).batch(3))
    """

    def make() -> Dataset:
        return dataset if isinstance(dataset, Dataset) else dataset()

    expected = []
    with iter(make()) as whole:
        states = [whole.state_dict()]
        for outcome in islice(_outcomes(whole), steps):
            expected.append(outcome)
            states.append(whole.state_dict())
    for step, state in enumerate(states):
        with iter(make()) as resumed:
            resumed.load_state_dict(json.loads(json.dumps(state)))
            found = list(islice(_outcomes(resumed), min(1, steps - step)))
            again = resumed.state_dict()
            found += islice(_outcomes(resumed), steps - step - len(found))
        _compare(expected[step:], found, step, "resumed")
        if step < len(expected):
            with iter(make()) as resumed:
                resumed.load_state_dict(json.loads(json.dumps(again)))
                found = list(islice(_outcomes(resumed), min(2, steps - step - 1)))
            _compare(expected[step + 1 : step + 3], found, step + 1, "resumed a second time")


def _outcomes(elements: Iterator[Any]) -> Iterator[Any]:
    """An element's error is an outcome too, which must come at the same step."""
    while True:
        try:
            outcome = _comparable(next(elements))
        except StopIteration:
            return
        except StateError:
            raise
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        yield outcome


def _comparable(value: Any) -> Any:
    if nests.is_nest(value):
        return nests.frozen(nests.map_leaves(_comparable, value))
    if isinstance(value, Dataset):
        return tuple(islice(_outcomes(value.iterator(epoch=0)), 1000))
    if isinstance(value, SparseTensor):
        return _comparable((value.indices, value.values, value.dense_shape))
    if isinstance(value, Optional):
        return _comparable(value._held)
    if isinstance(value, np.ndarray | np.generic):
        return _Array(value)
    return value


class _Array:
    def __init__(self, array: Any) -> None:
        self._array = array.copy()
        cells = list(map(_comparable, array.flat)) if array.dtype.hasobject else array.tobytes()
        self._key = (array.dtype, array.shape, cells)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Array) and self._key == other._key

    def __repr__(self) -> str:
        return repr(self._array)


def _compare(expected: list[Any], found: list[Any], step: int, how: str) -> None:
    if expected == found:
        return
    pairs = zip([*expected, "the end"], [*found, "the end"], strict=False)
    at, (wanted, got) = next((at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1])
    raise AssertionError(
        f"{how} after {step} elements, element {step + at} is {got!r}, not {wanted!r}"
    )
