"""What the petastorm loaders need of PyTorch itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import torch
from torch.utils.data import default_collate

from headrace._core.arrays import Array


def collate(batch: Sequence[Any]) -> Any:
    """As `default_collate`, but Decimals stay a list, as strings do."""
    first = batch[0]
    if isinstance(first, Decimal | str | bytes):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: collate([row[key] for row in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(set(map(len, batch))) > 1:
            raise RuntimeError("the lists in a batch must be of one length")
        return [collate(parts) for parts in zip(*batch, strict=True)]
    return default_collate(list(batch))


def permutation(count: int, seed: int) -> Array:
    """PyTorch's own, so that a seed gives the order that it gave in petastorm."""
    order: Array = torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()
    return order
