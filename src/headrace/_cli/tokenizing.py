"""`headrace tokenize`: texts into `.npy` shards for `TokenDataset`."""

import io
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.format import write_array_header_1_0

from headrace._cli.views.view import View
from headrace._core.arrays import Array
from headrace._core.blocks import Block
from headrace._core.errors import ArgumentError, ExistingFileError, HeadraceError
from headrace._core.packages import needing
from headrace._storage.folder import folder_at
from headrace._storage.output import Output
from headrace._storage.staging import Staging


def _loaded(name: str) -> Any:
    """No code comes with any of these."""
    if name.startswith("tiktoken:"):
        with needing("tiktoken", "this tokenizer"):
            import tiktoken
        return tiktoken.get_encoding(name.removeprefix("tiktoken:"))
    if name.endswith(".model"):
        with needing("sentencepiece", "this tokenizer"):
            import sentencepiece
        return sentencepiece.SentencePieceProcessor(model_file=name)
    with needing("tokenizers", "this tokenizer"):
        from tokenizers import Tokenizer
    if os.path.isdir(name):
        name = os.path.join(name, "tokenizer.json")
    return Tokenizer.from_file(name) if name.endswith(".json") else Tokenizer.from_pretrained(name)


def _documents(blocks: Iterator[Block], dtype: Any) -> Iterator[Array]:
    for block in blocks:
        for ids in block.elements():
            if len(ids) and ids.max() > np.iinfo(dtype).max:
                raise ArgumentError(f"the tokenizer gave the id {ids.max()}, past its vocabulary")
            yield ids.astype(dtype)


def _write_shard(path: str, documents: Iterator[Array], dtype: Any, least: int) -> int:
    """NumPy's header has room for any length, so it is written again at the end."""
    header, count = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (0,)}, 0
    with io.BufferedWriter(Output(path, "xb"), 1 << 20) as file:
        write_array_header_1_0(file, header)
        for ids in documents:
            file.write(ids.data)
            if (count := count + len(ids)) >= least:
                break
        file.seek(0)
        write_array_header_1_0(file, header | {"shape": (count,)})
    return count


def write_shards(
    view: View, path: str, name: str, field: str | None, marks: dict[str, Any], shard_tokens: int
) -> list[int]:
    """Gives the tokens in each. `marks` has `bos` and `eos`."""
    target = folder_at(path)
    if target.is_file() or target.names():
        raise ExistingFileError(f"{path}: it is not an empty folder. Name a new one")
    try:
        tokenizer = _loaded(name)
    except HeadraceError:
        raise
    except Exception as error:  # tokenizers raises no other type.
        raise ArgumentError(f"--tokenizer {name}: it cannot be loaded: {error}") from None
    if field is None and view.name != "text":
        field = "text"
    ids = view.dataset.tokenize(tokenizer, field, **marks)
    encoder: Any = ids.functions[-1]
    largest = max(encoder.vocabulary_size() - 1, *(token or 0 for token in marks.values()))
    dtype, counts = np.uint16 if largest < 1 << 16 else np.uint32, list[int]()
    with closing(Staging(target)) as staged, closing(view.blocks(dataset=ids)) as blocks:
        documents = _documents(blocks, dtype)
        for first in documents:
            shard = os.path.join(staged.path, f"{len(counts):06}.npy")
            counts.append(_write_shard(shard, chain([first], documents), dtype, shard_tokens))
        staged.sync(names := staged.names())
        with staged.lock_target() as confirm:
            if set(target.names()) & set(names):
                raise ExistingFileError(f"{path}: another program has written shards there")
            if not staged.exchange(target.names()):
                target.move_in(staged.path, names, confirm)
    return counts
