"""Checks for your own pipelines and formats."""

from __future__ import annotations

import json
import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import numpy as np

from headrace._core import nests
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError, StateError
from headrace._core.settings import tuned
from headrace._core.values import Optional
from headrace._dataset import Dataset
from headrace._formats.ranges import sizes_of
from headrace._ops.global_shuffle import GlobalShuffle
from headrace._plan.handle import wrap
from headrace._plan.protocol import ALL
from headrace._plan.selecting import count_rows
from headrace._plan.walks import walk

__all__ = ["assert_resumes", "check_format"]


def assert_resumes(dataset: Dataset | Callable[[], Dataset], steps: int = 200) -> None:
    """Stops `dataset` at every step, resumes it in a new iterator, and compares all that follows.

    It fails if a function or generator keeps its own state or draws its own random numbers. Given a
    function, it builds the dataset again each time, as a new process would. It looks at the first
    `steps` elements, and its time grows with their square.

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
        _check_resumed(make, state, step, expected, steps)


def check_format(dataset_of: Callable[[Any], Dataset], files: Any) -> None:
    r"""Reads `dataset_of(files)` in each way that the engine may, and compares the elements.

    It varies the threads and the block size, resumes at several steps, reads partitions and
    shuffled splits, and uses random access where there is any. A bad record must give the same
    error each time. The files are read about 25 times, so keep them small.

    >>> import headrace.testing
    >>> _ = Path("words.txt").write_text("one\ntwo\nthree\n")
    >>> headrace.testing.check_format(hr.TextLineDataset, "words.txt")
    """

    def make() -> Dataset:
        return dataset_of(files)

    with tuned(threads=1):
        expected = _all_outcomes(dataset := make())
    if all(isinstance(outcome, _Raised) for outcome in expected):
        raise AssertionError(f"the files give no element to compare, only {expected[:1]}")
    # Sizes that cut these files in a few and in many places.
    size = sum(sizes_of([path for node in walk(dataset._node) for path in node.files()]))
    large, small = (size or 4096) // 3 + 1, (size or 4096) // 37 + 1
    for threads, block_bytes in (4, 1 << 20), (1, small), (3, large):
        with tuned(threads=threads, block_bytes=block_bytes):
            how = f"with {threads} threads and blocks of {block_bytes} bytes"
            _compare(expected, _all_outcomes(make()), 0, how)
    count = len(expected)
    steps = {0, 1, count // 3, count // 2, count - 1, count}
    with tuned(threads=2, block_bytes=small), iter(make()) as whole:
        outcomes, states = _outcomes(whole), {}
        for step in range(count + 1):
            if step in steps:
                states[step] = whole.state_dict()
            next(outcomes, None)
    with tuned(threads=2, block_bytes=large):
        for step, state in states.items():
            _check_resumed(make, state, step, expected, count + 1)
        for parts in 2, 7:
            found = (_all_outcomes(dataset.partition(parts, at)) for at in range(parts))
            _compare_unordered(expected, [o for part in found for o in part], f"{parts} partitions")
        with suppress(ArgumentError):  # Only a file reader with no stage after it has splits.
            shuffled = dataset.shuffle_splits(seed=1, split_bytes=small)
            _compare_unordered(expected, _all_outcomes(shuffled), "shuffle_splits")
        _check_random_access(make(), expected)


def _check_random_access(dataset: Dataset, expected: list[Any]) -> None:
    try:
        count = count_rows(dataset._node)
    except ArgumentError:
        return
    if count != len(expected):
        raise AssertionError(f"random access finds {count} elements, not {len(expected)}")
    for buffer_bytes in ALL, 8 * count:  # The second makes several windows, if there are groups.
        shuffled = dataset.global_shuffle(seed=1, buffer_bytes=buffer_bytes)
        order = wrap(cast(GlobalShuffle, shuffled._node).order())
        placed = dict(zip(map(int, order), _all_outcomes(shuffled), strict=False))
        _compare(expected, [placed[at] for at in sorted(placed)], 0, "by random access")
    part = dataset.partition(3, 1)
    found = _all_outcomes(part.global_shuffle(seed=1))
    _compare_unordered(_all_outcomes(part), found, "global_shuffle of a partition")


def _check_resumed(
    make: Callable[[], Dataset], state: Any, step: int, expected: list[Any], steps: int
) -> None:
    """Compares up to element `steps`, and also resumes from the resumed iterator's own state."""
    with iter(make()) as resumed:
        resumed.load_state_dict(json.loads(json.dumps(state)))
        found = list(islice(_outcomes(resumed), min(1, steps - step)))
        again = resumed.state_dict()
        found += islice(_outcomes(resumed), steps - step - len(found))
    _compare(expected[step:], found, step, f"resumed after {step} elements")
    if (step := step + 1) <= len(expected):
        with iter(make()) as resumed:
            resumed.load_state_dict(json.loads(json.dumps(again)))
            found = list(islice(_outcomes(resumed), min(2, steps - step)))
        how = f"resumed a second time after {step} elements"
        _compare(expected[step : step + 2], found, step, how)


class _Raised(str):
    """The type and message of an element's error."""


def _all_outcomes(dataset: Dataset) -> list[Any]:
    with dataset.iterator(epoch=0) as elements:
        return list(_outcomes(elements))


def _outcomes(elements: Any) -> Iterator[Any]:
    """An element's error is an outcome too, which must come at the same step."""
    failed = None
    while True:
        try:
            outcome = _comparable(next(elements))
        except StopIteration:
            return
        except StateError:
            raise
        except Exception as error:
            outcome = _Raised(f"{type(error).__name__}: {error}")
            if failed == (failed := (outcome, elements.state_dict())):
                raise  # It is no element's error, and the pass cannot get past it.
        yield outcome


def _comparable(value: Any) -> Any:
    if nests.is_nest(value):
        return nests.frozen(nests.map_leaves(_comparable, value))
    if isinstance(value, Dataset):
        return tuple(islice(_outcomes(value.iterator(epoch=0)), 1000))
    if isinstance(value, Composite):
        return _comparable(value._components())
    if isinstance(value, Optional):
        return _comparable(value._held)
    if isinstance(value, np.ndarray | np.generic):
        return _Array(value)
    return list(map(_comparable, value)) if isinstance(value, list) else value


class _Array:
    def __init__(self, array: Any) -> None:
        self._array = array.copy()
        cells = list(map(_comparable, array.flat)) if array.dtype.hasobject else array.tobytes()
        self._key = (array.dtype, array.shape, cells)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Array) and self._key == other._key

    def __hash__(self) -> int:
        return hash(_hashable(self._key))

    def __repr__(self) -> str:
        return repr(self._array)


def _hashable(outcome: Any) -> Hashable:
    if isinstance(outcome, list | tuple):
        return tuple(map(_hashable, outcome))
    return outcome if isinstance(outcome, Hashable) else pickle.dumps(outcome)


def _compare(expected: list[Any], found: list[Any], step: int, how: str) -> None:
    if expected == found:
        return
    pairs = zip([*expected, "the end"], [*found, "the end"], strict=False)
    at, (wanted, got) = next((at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1])
    raise AssertionError(f"{how}, element {step + at} is {got!r}, not {wanted!r}")


def _compare_unordered(expected: list[Any], found: Iterable[Any], how: str) -> None:
    wanted, got = (Counter(map(_hashable, outcomes)) for outcomes in (expected, found))
    for outcome in (wanted - got) + (got - wanted):
        raise AssertionError(
            f"with {how}, {outcome!r} comes {got[outcome]} times, not {wanted[outcome]}"
        )
