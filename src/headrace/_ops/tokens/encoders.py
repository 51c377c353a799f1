"""The tokenizers of other libraries, each as a function from a list of texts to their ids."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.packages import is_a
from headrace._core.properties import cached_property

# States depend on this.
_PROBE = " The 2,049 Quick  brown\tfoxes\n\n    déjà-vu f(x_1) Привет 你好 🙂 internationalization"


class Encoder:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __call__(self, texts: list[str]) -> Sequence[Any]:
        raise NotImplementedError

    def vocabulary_size(self) -> int:
        return len(self._tokenizer)

    @cached_property
    def __name__(self) -> str:
        """It tells one tokenizer from another in a state, whatever their library's version is."""
        first, second = (np.array(ids, "<i8").tobytes() for ids in self([_PROBE] * 2))
        if first != second:
            raise ArgumentError(
                "this tokenizer draws at random, so a resumed job would get other rows. "
                "Turn off its dropout or sampling"
            )
        return f"{self.vocabulary_size()} tokens #{zlib.crc32(first):08x}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tokenizer,)

    def _fingerprinted(self) -> bytes:
        return pickle.dumps(self)


class _Tokenizers(Encoder):
    """It has a copy, since any call of a transformers tokenizer may turn truncation on."""

    def __init__(self, saved: bytes, splits_special: bool) -> None:
        self._saved, self._splits_special = saved, splits_special
        self._tokenizer = own = pickle.loads(saved)
        if hasattr(own, "compile"):
            self._tokenizer = own.compile()
        elif hasattr(own, "no_truncation"):
            own.no_truncation(), own.no_padding()
            own.encode_special_tokens = splits_special

    def __call__(self, texts: list[str]) -> Sequence[Any]:
        if encode := getattr(self._tokenizer, "encode_batch_fast", None):  # Before version 1.
            return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]
        encodings = self._tokenizer.encode_batch(
            texts,
            add_special_tokens=False,
            encode_special_tokens=self._splits_special,
            padding=None,
            truncation=None,
        )
        return [np.from_dlpack(encoding.ids_dlpack).astype(np.int32) for encoding in encodings]

    def vocabulary_size(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self._saved, self._splits_special)


_copies: WeakValueDictionary[tuple[bytes, bool], Encoder] = WeakValueDictionary()


def _shared(*key: Any) -> Encoder:
    """Lanes that each call `tokenize` need only one copy."""
    return _copies.get(key) or _copies.setdefault(key, _Tokenizers(*key))


class _Transformers(Encoder):
    def __call__(self, texts: list[str]) -> Sequence[Any]:
        encoded = self._tokenizer(texts, add_special_tokens=False, verbose=False)
        return list(encoded["input_ids"])


class _Tiktoken(Encoder):
    def __call__(self, texts: list[str]) -> Sequence[Any]:
        encode = self._tokenizer.encode_to_numpy
        return [encode(text, disallowed_special=()).astype(np.int32) for text in texts]

    def vocabulary_size(self) -> int:
        return int(self._tokenizer.n_vocab)


class _SentencePiece(Encoder):
    def __call__(self, texts: list[str]) -> Sequence[Any]:
        encode = getattr(self._tokenizer, "encode_as_numpy", self._tokenizer.encode_as_ids)
        return list(encode(texts, add_bos=False, add_eos=False, num_threads=1))


def encoder_of(name: str, tokenizer: Any) -> Callable[[list[str]], Sequence[Any]]:
    if is_a(tokenizer, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"):
        if not (backend := getattr(tokenizer, "backend_tokenizer", None)):
            return _Transformers(tokenizer)
        return _shared(pickle.dumps(backend), bool(tokenizer.split_special_tokens))
    if is_a(tokenizer, "tokenizers.implementations", "BaseTokenizer"):
        tokenizer = tokenizer._tokenizer
    if any(is_a(tokenizer, "tokenizers", kind) for kind in ("Tokenizer", "CompiledTokenizer")):
        return _shared(pickle.dumps(tokenizer), getattr(tokenizer, "encode_special_tokens", False))
    if is_a(tokenizer, "tiktoken", "Encoding"):
        return _Tiktoken(tokenizer)
    if is_a(tokenizer, "sentencepiece", "SentencePieceProcessor"):
        return _SentencePiece(tokenizer)
    if not callable(tokenizer):
        raise ArgumentTypeError(
            f"{name} must be one of tokenizers, transformers, tiktoken or sentencepiece, or a "
            f"function from a list of str to a list of id sequences, not {type(tokenizer).__name__}"
        )
    function: Callable[[list[str]], Sequence[Any]] = tokenizer
    return function
