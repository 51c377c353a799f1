"""Into PyTorch."""

from typing import Any

from headrace.core import nests
from headrace.core.packages import needing

with needing("torch", "to_torch"):
    import torch


class TorchDataset(torch.utils.data.IterableDataset[Any]):
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __iter__(self) -> Any:
        return (nests.map_leaves(torch.as_tensor, element) for element in self._dataset)


def to_torch(dataset: Any) -> TorchDataset:
    return TorchDataset(dataset)
