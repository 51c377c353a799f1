"""`from_source` of PyTorch's and Hugging Face's datasets, beside a DataLoader over the same."""

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, labelled_rows, race
from benchmarks.rows import Row

ROWS, TEXTS, TOKENS, IMAGES, BATCH = 100_000, 50_000, 128, 512, 256
CORES = os.cpu_count() or 1


class Pairs:
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y.tolist()

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: int) -> Any:
        return self.x[index], self.y[index]


class Photos:
    def __init__(self) -> None:
        rng, self.files = np.random.default_rng(0), []
        for _ in range(IMAGES):
            image = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8))
            image.resize((500, 375)).save(file := io.BytesIO(), "JPEG")
            self.files.append(file.getvalue())

    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> Any:
        image = Image.open(io.BytesIO(self.files[index])).resize((128, 128))
        return torch.from_numpy(np.array(image)), index % 100


def _loaders(name: str, source: Any, size: int, whole: Callable[..., Any] | None) -> dict[str, Job]:
    """With `whole`, the source is indexed by a batch at a time, of which that makes tensors."""
    options: dict[str, Any] = {"batch_size": size, "shuffle": True}
    if whole:
        batches = BatchSampler(RandomSampler(source), size, False)
        options = {"batch_size": None, "sampler": batches, "collate_fn": whole}
    workers = DataLoader(source, num_workers=CORES, persistent_workers=True, **options)
    return {name: DataLoader(source, **options).__iter__, f"{name} with workers": workers.__iter__}


def _ours(source: Any, size: int, **options: Any) -> Job:
    batches = hr.Dataset.from_source(source, **options).global_shuffle(0).batch(size)
    job: Job = batches.to_dataloader().__iter__
    return job


def _itself(batch: Any) -> Any:
    return batch


def _tensors() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    x, y = map(torch.from_numpy, (rng.random((ROWS, 32), np.float32), rng.integers(0, 10, ROWS)))
    source: Any = TensorDataset(x, y)
    peers = _loaders("DataLoader by batch", source, BATCH, _itself)
    amount = ROWS / 1e6, "million rows"
    result = race(_ours(source, BATCH), peers, *amount, content=labelled_rows, bare=None)
    work = "`from_source(TensorDataset(x, y)).global_shuffle().batch(256)`, 32 floats a row"
    yield result.row("from_source, TensorDataset", work, reach=1, aim=2)

    peers = _loaders("DataLoader", source := Pairs(x, y), BATCH, None)
    result = race(_ours(source, BATCH), peers, *amount, content=labelled_rows, bare=None)
    work = "The same rows from a class whose `__getitem__` gives a tensor and an `int`"
    yield result.row("from_source, own class", work, reach=1, aim=2)


def _photos() -> Row:
    peers = _loaders("DataLoader", source := Photos(), 32, None)
    ours = _ours(source, 32, num_parallel_calls=hr.AUTOTUNE)
    result = race(ours, peers, IMAGES, "images", content=labelled_rows, bare=None)
    work = "A class that decodes and resizes JPEGs with Pillow, `num_parallel_calls=AUTOTUNE`"
    return result.row("from_source, JPEG", work, reach=1, aim=2)


def _write(path: Path) -> None:
    import datasets

    rng = np.random.default_rng(0)
    ids = list(rng.integers(0, 50_000, (TEXTS, TOKENS), np.int32))
    columns = {"input_ids": ids, "label": rng.integers(0, 10, TEXTS)}
    datasets.Dataset.from_dict(columns).save_to_disk(path)


def _from_arrow(table: Any) -> Any:
    ids = table["input_ids"].combine_chunks().flatten().to_numpy().reshape(-1, TOKENS)
    columns = {"input_ids": ids.astype(np.int64), "label": table["label"].to_numpy().copy()}
    return {name: torch.from_numpy(column) for name, column in columns.items()}


def _hugging_face() -> Row:
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    def content(batches: list[Any]) -> Any:
        return labelled_rows([(batch["input_ids"], batch["label"]) for batch in batches])

    source = datasets.load_from_disk(generated("hugging-face-tokens", _write))
    peers = {
        **_loaders("DataLoader", source.with_format("torch"), BATCH, None),
        **_loaders("by batch", source.with_format("torch"), BATCH, _itself),
        **_loaders("by Arrow batch", source.with_format("arrow"), BATCH, _from_arrow),
    }
    ours = _ours(source, BATCH)
    result = race(ours, peers, TEXTS / 1e6, "million rows", content=content, bare=None)
    work = "`from_source` of a Hugging Face dataset on disk, 128 tokens a row, shuffled likewise"
    return result.row("from_source, Hugging Face", work, reach=1, aim=2)


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)  # Its threads only slow down the indexing of a batch.
    yield from _tensors()
    yield _photos()
    yield _hugging_face()
