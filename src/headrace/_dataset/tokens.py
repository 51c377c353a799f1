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
        """The elements of `datasets`, a list or dict, in the proportions of `weights`.

        The weights are equal by default. Nothing is random: at every point, each source is within
        one element of its proportion. A source with a weight of 0 is not read.

        `stop="first"` ends when the source that is due has ended. `"all"` repeats the sources until
        each has been read whole, and `"never"` repeats them for ever. A repeated source is
        reshuffled.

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
        """An int32 array of ids for each text, which is the element or its `field`.

        `tokenizer` comes from tokenizers, transformers, tiktoken or sentencepiece, or is a function
        from a list of `str` to a list of id sequences. It runs in batches on `num_parallel_calls`
        threads, by default one per core. Its truncation, padding and template are turned off, and
        only the ids `bos` and `eos` are added.

        Text that spells a special token becomes that token if the tokenizer would do so, but stays
        text with tiktoken. Half of a surrogate pair becomes U+FFFD if the tokenizer cannot take it.
        A tokenizer that samples is refused, because a resumed job would get different rows, and a
        state is refused under a different tokenizer.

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
        """Packs documents into dicts of arrays of `length`.

        A document is a dict of equally long 1-D arrays, or one array, which is named `input_ids`.
        Each row also gets `segment_ids`, which number its documents from 1 and are 0 for padding,
        and `position_ids`, which start at 0 in each document. A `map` before this stage runs a
        little ahead, since the number of documents in a row is not known beforehand.

        - `strategy`: `"concat"` fills every row, and continues a document in the next.
          `"first_fit"` and `"best_fit"` keep documents whole, and choose among 128 rows' worth of
          them.
        - `overlong`: what those two do with a document longer than a row: `"error"`, `"truncate"`,
          `"split"` or `"drop"`.
        - `pad_value`: one value, or a dict for some fields. The other fields get 0.
        - `drop_remainder`: leaves out the short last row of `"concat"`.

        >>> rows = hr.Dataset.from_source([[1, 2, 3], [4, 5]]).pack(4)
        >>> [(row["input_ids"].tolist(), row["segment_ids"].tolist()) for row in rows]
        [([1, 2, 3, 4], [1, 1, 1, 2]), ([5, 0, 0, 0], [1, 0, 0, 0])]
        """
        node = lazy.Pack(
            self._node, length, strategy, pad_value, overlong, drop_remainder, name=name
        )
        return dataset_of(node, self)
