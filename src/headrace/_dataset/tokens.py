"""The methods that make a language model's input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._plan.handle import Handle, node_of

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Tokens(Handle):
    @staticmethod
    def mix(
        datasets: Sequence[Dataset] | Mapping[str, Dataset],
        weights: Sequence[float] | Mapping[str, float] | None = None,
        *,
        stop: Literal["first", "all", "never"] = "first",
        name: str | None = None,
    ) -> Dataset:
        """The elements of several datasets in the proportions of `weights`, which are equal by
        default. At every point each source is within one element of its share.

        `"first"` ends when the source that is due has ended. `"all"` repeats the sources until each
        has been read whole, and `"never"` for ever. A source with a weight of 0 is not read.

        >>> small, large = hr.Dataset.range(2), hr.Dataset.range(10, 16)
        >>> [int(n) for n in hr.Dataset.mix([small, large], [1, 2], stop="all")]
        [10, 0, 11, 12, 1, 13, 14, 0, 15]
        """
        if isinstance(datasets, Handle):
            raise ArgumentTypeError("datasets must be a list or a dict, not one dataset")
        named = datasets
        if not isinstance(named, Mapping):
            named = {str(number): each for number, each in enumerate(named)}
        if weights is not None and isinstance(weights, Mapping) != isinstance(datasets, Mapping):
            raise ArgumentTypeError("weights must be a dict if datasets is, and otherwise a list")
        if isinstance(weights, Mapping):
            if weights.keys() != named.keys():
                raise ArgumentError(f"weights has the keys {list(weights)}, and not {list(named)}")
            weights = [weights[key] for key in named]
        node = lazy.Mix(
            tuple(node_of("each of datasets", each) for each in named.values()),
            names=tuple(named),
            weights=(1.0,) * len(named) if weights is None else weights,  # type: ignore[arg-type]
            stop=stop,
            name=name,
        )
        return dataset_of(node, *named.values())

    def tokenize(
        self,
        tokenizer: Any,
        field: str | int | None = None,
        *,
        bos: int | None = None,
        eos: int | None = None,
        num_parallel_calls: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """An int32 array for each text: the element or its `field`, as `str` or UTF-8 `bytes`.

        `tokenizer` is one of tokenizers, transformers, tiktoken or sentencepiece, or a function
        from a list of `str` to a list of id sequences. It runs on all threads unless
        `num_parallel_calls` says otherwise. Nothing is truncated or padded, and only `bos` and
        `eos` are added.

        >>> texts = hr.Dataset.from_tensor_slices(["hi", "!"])
        >>> list(texts.tokenize(lambda batch: [list(text.encode()) for text in batch], eos=0))
        [array([104, 105,   0], dtype=int32), array([33,  0], dtype=int32)]
        """
        node = lazy.Tokenize(self._node, tokenizer, field, bos, eos, num_parallel_calls, name=name)
        return dataset_of(node, self)

    def pack(
        self,
        length: int,
        *,
        strategy: Literal["concat", "first_fit", "best_fit"] = "concat",
        pad_value: float | Mapping[str, float] = 0,
        overlong: Literal["error", "split", "truncate", "drop"] = "error",
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Dicts of arrays of `length`, from dicts of equally long 1-D arrays, or from single
        arrays, which are called `input_ids`.

        It adds `segment_ids`, which count a row's documents from 1 and are 0 for padding, and
        `position_ids`, which start at 0 in each. `"concat"` fills the rows and cuts documents, and
        `drop_remainder` leaves out its short last row. `"first_fit"` and `"best_fit"` keep each
        document whole, and `overlong` says what becomes of one that is longer than a row. A dict
        for `pad_value` may name only some fields, and the others get 0.

        >>> rows = hr.Dataset.from_source([[1, 2, 3], [4, 5]]).pack(4)
        >>> [(row["input_ids"].tolist(), row["segment_ids"].tolist()) for row in rows]
        [([1, 2, 3, 4], [1, 1, 1, 2]), ([5, 0, 0, 0], [1, 0, 0, 0])]
        """
        node = lazy.Pack(
            self._node, length, strategy, pad_value, overlong, drop_remainder, name=name
        )
        return dataset_of(node, self)
