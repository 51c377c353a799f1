"""Packing beside Grain, and the way from files to packed batches beside the tokenizer alone."""

import json
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated, tenfold
from benchmarks.harness import apart, peak_memory, race, reading
from benchmarks.rows import SLACK, Row, memory

LENGTH, BATCH, DOCUMENTS, END = 2048, 8, 20_000, 50256
VERSION_1 = Path(sys.prefix, "tokenizers-1")


def _tokens(batches: list[Any]) -> NDArray[Any]:
    """How often each comes, since the packers differ in their order."""
    return np.bincount(np.concatenate([batch["input_ids"].ravel() for batch in batches]))[1:]


def _packing() -> Iterator[Row]:
    import grain

    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(np.log(500), 1.0, DOCUMENTS).astype(int), 1, LENGTH)
    documents = [{"input_ids": rng.integers(1, END, size, np.int32)} for size in lengths]
    theirs = grain.MapDataset.source(documents).to_iter_dataset(grain.ReadOptions(0, 0))
    sizes, packers = {"input_ids": LENGTH}, grain.experimental
    peers = {
        "concat": packers.ConcatThenSplitIterDataset(theirs, length_struct=sizes),
        "first_fit": packers.FirstFitPackIterDataset(
            theirs, length_struct=sizes, num_packing_bins=128
        ),
    }
    strategy: Any
    for strategy, peer in peers.items():
        ours = hr.Dataset.from_source(documents).pack(LENGTH, strategy=strategy).batch(BATCH)
        jobs = {"Grain": peer.batch(BATCH).__iter__}
        result = race(
            ours.__iter__, jobs, lengths.sum() / 1e6, "million tokens", content=_tokens, bare=None
        )
        work = f'`pack(2048, strategy="{strategy}").batch(8)` of a list of documents'
        yield result.row(f"pack, {strategy}", work, reach=8, aim=15)


def _write(megabytes: int, path: Path) -> None:
    """Python's own source and its documentation strings, cut to natural lengths."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text, rng = "".join(each.read_text("utf-8") for each in sources), np.random.default_rng(0)
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            start, size = rng.integers(len(text)), int(rng.lognormal(np.log(2000), 1.0)) + 1
            print(json.dumps({"id": int(start), "text": text[start : start + size]}), file=file)


def _packed(path: Path, tokenizer: Any) -> hr.Dataset:
    texts = hr.JsonDataset(path, columns=["text"])
    return texts.tokenize(tokenizer, "text", eos=END).pack(LENGTH).batch(BATCH)


def _ids(batches: list[Any]) -> NDArray[Any]:
    if isinstance(batches[0], dict):
        return np.concatenate([b["input_ids"][b["segment_ids"] > 0] for b in batches]).astype(int)
    return np.concatenate([[*each.ids, END] for batch in batches for each in batch])


def _gpt2(version_1: bool, saved: Path) -> Any:
    sys.path[:0] = [str(VERSION_1)] * version_1
    import tokenizers

    return tokenizers.Tokenizer.from_file(str(saved))


def _from_files(version_1: bool, saved: Path, path: Path) -> Row:
    tokenizer = _gpt2(version_1, saved)
    version = sys.modules["tokenizers"].__version__
    encode = tokenizer.compile().encode_batch if version_1 else tokenizer.encode_batch_fast
    texts = [json.loads(line)["text"] for line in path.read_text().splitlines()]

    def alone(size: int) -> Iterator[Any]:
        for at in range(0, len(texts), size):
            yield encode(texts[at : at + size], add_special_tokens=False)

    peers = {f"alone, by {size:,}": partial(alone, size) for size in (128, 1024)}
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    ours = _packed(path, tokenizer).__iter__
    result = race(ours, peers, megabytes, "MB", content=_ids, bare=reading(path))
    work = f"JSON Lines to packed batches, with GPT-2 in tokenizers {version}"
    return result.row(f"tokenize, version {int(version_1)}", work, reach=0.85, aim=0.95)


def _whole_pass(saved: Path, path: Path) -> None:
    deque(_packed(path, _gpt2(True, saved)), maxlen=0)


def _download(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    path.write_bytes(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")).read_bytes())


def measure() -> Iterator[Row]:
    yield from _packing()
    saved = generated("gpt2.json", _download)
    for version_1, megabytes in (False, 8), (True, 60):
        path = generated(f"documents-{megabytes}.jsonl", partial(_write, megabytes))
        yield apart(_from_files, version_1, saved, path)
    base, peak = (peak_memory(_whole_pass, saved, each) for each in (path, tenfold(path)))
    yield memory("JSON Lines to packed batches, 600 MB", peak, base, "at a tenth", SLACK)
