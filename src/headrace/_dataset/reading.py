"""The methods of `Dataset` that iterate over it or look at its plan."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from headrace._core import specs, values
from headrace._core.arrays import objects
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import lazy
from headrace._dataset.options import Options, applied, checked
from headrace._plan import checks, functions
from headrace._plan.handle import Handle, wrap
from headrace._plan.walks import is_endless, shown_length, walk

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._plan.iterator import DatasetIterator
    from headrace._plan.profile import Profile


class Reading(Handle):
    def iterator(self, epoch: int | None = None) -> DatasetIterator:
        """A `DatasetIterator` over the next epoch, as `iter` gives, or over the given `epoch`.

        Naming an epoch does not advance the count. Shards or ranks of one dataset object that are
        read in one process share an epoch.
        """
        node = self._node
        if epoch is not None:
            return lazy.DatasetIterator(
                node, lazy.named_run(node, checks.at_least(0)("epoch", epoch))
            )
        tracing = getattr(sys.modules.get("tensorflow"), "inside_function", None)
        if tracing and any(each.varies for each in node.random_states) and tracing():
            raise ArgumentError(
                "a tf.function would keep the pass that it was traced with, and never shuffle "
                "again. Pass the dataset as an argument, or loop over its to_tensorflow()"
            )
        return lazy.DatasetIterator(node, lazy.next_run(node))

    def __iter__(self) -> DatasetIterator:
        return self.iterator()

    def as_numpy_iterator(self) -> DatasetIterator:
        """The same as `iter`: elements are NumPy values already."""
        return self.iterator()

    def as_arrow_iterator(self) -> DatasetIterator:
        """As `iter`, with each 1-D array of strings as a pyarrow array: `large_binary` for `bytes`,
        and `large_string` for `str`, in which None is a null. An array with nothing but None has
        Arrow's null type. Other values stay as they are, and the states are those of `iter`.

        No Python object is made for a string where a reader's rows go to `batch`, and only
        `prefetch`, `take`, `skip` or `repeat` follow it.

        >>> _ = Path("words.txt").write_text("one\\ntwo\\n")
        >>> (batch,) = hr.TextLineDataset("words.txt").batch(2).as_arrow_iterator()
        >>> str(batch.type), batch.to_pylist()
        ('large_binary', [b'one', b'two'])
        """
        return lazy.ArrowIterator(self._node, lazy.next_run(self._node))

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """The last result of `state = reduce_func(state, element)`, from `initial_state` on."""
        reduce_func = functions.held(checks.function("reduce_func", reduce_func), self._node)
        state = values.convert(initial_state)
        with lazy.DatasetIterator(
            self._node, lazy.next_run(self._node), lazy.ROWS_AT_ONCE
        ) as elements:
            for element in elements:
                state = lazy.next_state(state, reduce_func(state, element))
        return state

    def get_single_element(self, name: str | None = None) -> Any:
        """The one element. Raises if there are none or more."""
        with self.iterator() as elements:
            found = list(islice(elements, 2))
        if len(found) != 1:
            raise ArgumentError(
                f"get_single_element found {'more than one' if found else 'no'} element"
            )
        return found[0]

    def cardinality(self) -> int:
        """The length, `hr.INFINITE_CARDINALITY` or `hr.UNKNOWN_CARDINALITY`. Reads nothing."""
        return shown_length(self._node)

    def __len__(self) -> int:
        size = self.cardinality()
        if size < 0:
            if is_endless(self._node):
                raise ArgumentTypeError("this dataset has no end")
            raise ArgumentTypeError(
                "this dataset has a length that only reading it would tell. Count its elements "
                "in a loop, or put global_shuffle directly after a file reader, which counts them"
            )
        return size

    def __getitem__(self, index: SupportsIndex) -> Any:
        """That element of the next epoch, where the dataset has random access.

        >>> hr.Dataset.range(10).batch(4)[-1]
        array([8, 9])
        """
        by_loader = sys._getframe(1).f_globals.get("__name__", "").startswith("torch.utils.data")
        if by_loader and any(each.varies for each in self._node.random_states):
            raise ArgumentTypeError(
                "a DataLoader would index this dataset, and get the same random order or draws in "
                "every epoch. Use its to_dataloader() or to_torch()"
            )
        return lazy.element_at(self._node, index)

    @property
    def __array_struct__(self) -> Any:
        """To NumPy it is one object, and not a sequence that `np.array` is to read whole."""
        return objects([self]).reshape(()).__array_struct__

    def __bool__(self) -> bool:
        return True

    @property
    def inputs(self) -> tuple[Dataset, ...]:
        """The datasets that this one was built from."""
        return self._inputs

    @property
    def functions(self) -> tuple[Callable[..., Any], ...]:
        """Your functions in the whole pipeline, from its sources on."""
        return tuple(fn for node in walk(self._node) for fn in node.functions())

    def options(self) -> Options:
        """A copy of the options that this dataset and those before it were given."""
        return Options._of(self._options)

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The dataset with `options`, which apply to the stages before and after this call.

        They are a `headrace.compat.tfdata.Options`, or TensorFlow's.
        """
        merged = {**self._options, **checked(options)}
        made: Dataset = wrap(applied(merged, self._node, everywhere=True), (self,))
        made._options = merged
        return made

    def fingerprint(self) -> np.uint64:
        """A uint64 that changes with the stages, their functions, and the data or files read.

        The fingerprint by which `cache` and `snapshot` recognise a pipeline covers:

        - each stage's arguments and data, and the seeds that you pass;
        - your functions' code and defaults, and the variables, functions, classes and objects that
          they name, with the versions of the libraries that they name;
        - the size and time of each file that a reader, an in-memory source or a function's variable
          names, or that a function reads through headrace.

        It does not cover stage names, thread counts, seeds that were drawn, environment variables,
        or modules imported inside a function. Nor does it cover a file whose path a function
        computes and gives to another library, or reads with credentials, or the state of an object
        that cannot be pickled. An open file counts by its name, and an iterator never matches.

        >>> hr.Dataset.range(3).fingerprint() == hr.Dataset.range(3).fingerprint()
        np.True_
        """
        return np.uint64(int(lazy.Fingerprint(self._node).key()[:16], 16))

    def explain(self) -> str:
        """Prints and returns a table of the stages, with the spec, length and resuming of each.

        To find a spec, it may run your functions on the first few elements.
        """
        text = lazy.explain(self._node)
        print(text)
        return lazy.Printed(text)

    def profile(self, count: int | None = None, seconds: float = 5.0) -> Profile:
        """Runs the pipeline for at most `count` elements and about `seconds`, and times each
        stage.

        Print the result, or read its `stages`, `elements`, `seconds`, `bottleneck` and `advice`.
        """
        count = checks.optional(checks.positive)("count", count)
        return lazy.profile(self._node, count, checks.weight("seconds", seconds))

    def __repr__(self) -> str:
        return f"<Dataset {self._node.label()} of {specs.show(self._node.spec(guess=False))}>"

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(lazy.explain(self._node))}</pre>"
