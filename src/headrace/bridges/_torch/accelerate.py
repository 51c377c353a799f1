"""Working under accelerate, which would wrap a loader in one that splits its batches by rank."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

from headrace.bridges._torch.callers import caller

if TYPE_CHECKING:
    from headrace.bridges._torch.passes import LoaderIterator


def preparing() -> Any:
    return caller("Accelerator.prepare_data_loader")


def place(accelerator: Any) -> tuple[int, int]:
    """Ranks that hold parts of one model have one rank for the data."""
    config = getattr(accelerator, "parallelism_config", None)
    alike = config.non_data_parallel_size if config else 1
    return accelerator.process_index // alike, accelerator.num_processes // alike


class _Report:
    """What accelerate asks of the loader that is being read."""

    remainder = -1

    def __init__(self, batches: LoaderIterator, length: int) -> None:
        self._batches, self._length = batches, length

    @property
    def end_of_dataloader(self) -> bool:
        return self._batches.is_at_end(self._length)


def reporting(batches: LoaderIterator, length: int, accelerator: Any) -> Iterator[Any]:
    """Tells `accumulate` of the last batch, so that its gradients are applied."""
    if accelerator.num_processes > 1 and any(
        each.step_with_optimizer and not each.split_batches for each in accelerator._schedulers
    ):
        warnings.warn(
            "accelerate steps a scheduler once for each rank, but this loader's length does not "
            "shrink with the ranks. Pass DataLoaderConfiguration(split_batches=True)",
            stacklevel=2,
        )
    accelerator.gradient_state._add_dataloader(report := _Report(batches, length))
    try:
        yield from batches
    finally:
        accelerator.gradient_state._remove_dataloader(report)


def leave_split_datasets_whole() -> None:
    """For `to_torch`. accelerate looks only at the DataLoader, which is not ours to mark."""
    if module := sys.modules.get("accelerate.accelerator"):
        _wrap_prepare(module)


@cache
def _wrap_prepare(module: Any) -> None:
    prepare = module.prepare_data_loader

    @wraps(prepare)
    def prepared(loader: Any, *args: Any, **options: Any) -> Any:
        if hasattr(dataset := loader.dataset, "_require_split"):
            dataset._require_split(options.get("process_index", 0), options.get("num_processes", 1))
            if (accelerator := preparing()) and not options.get("use_stateful_dataloader"):
                accelerator.register_load_state_pre_hook(lambda *_: dataset._forget_epoch())
            options |= {"num_processes": 1, "process_index": 0, "torch_device_mesh": None}
            options |= {"dispatch_batches": False, "split_batches": False}
        return prepare(loader, *args, **options)

    module.prepare_data_loader = prepared


def wrapper() -> Any:
    """The loader of accelerate that is opening a pass. It names an epoch by its own count."""
    return caller("DataLoaderShard.__iter__", "DataLoaderDispatcher.__iter__")


def splits(loader: Any) -> bool:
    """Whether that loader, made without the wrapper above, divides batches among ranks."""
    shards = getattr(loader.dataset, "num_processes", 1)
    return shards > 1 or (hasattr(loader, "slice_fn") and loader.state.num_processes > 1)
