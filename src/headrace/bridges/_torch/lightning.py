"""Following Lightning's fit loop.

Lightning opens the first pass before it names the epoch, loads a loader's state only from some
checkpoints, and reads one batch ahead where the length is unknown. Only the loop tells of these.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._core.errors import StateError
from headrace.bridges._torch.callers import caller

if TYPE_CHECKING:
    from headrace.bridges._torch.loader import Loader


def place() -> tuple[int, int] | None:
    """Ranks that hold parts of one model have one rank for the data."""
    loop = caller("_FitLoop.", "_EvaluationLoop.", "_PredictionLoop.")
    given = loop and loop.trainer.distributed_sampler_kwargs
    return (given["rank"], given["num_replicas"]) if given else None


def _training_on(loader: Any) -> Any:
    """The fit loop, if it has called and this is one of its training loaders."""
    loop = caller("_FitLoop.")
    loaders = loop._combined_loader.flattened if loop and loop._combined_loader else ()
    return loop if any(loader is each for each in loaders) else None


def join(loader: Loader) -> Callable[[bool], int] | None:
    """As a pass is opened. Gives the count of the batches that are taken and not yet trained on."""
    if not (loop := _training_on(loader)):
        return None
    loader.set_epoch(loop.trainer.current_epoch)
    prefetches = hasattr(loop._data_fetcher, "batches")

    def unused(ended: bool) -> int:
        steps = loop.epoch_loop.batch_progress.current
        ahead = prefetches and not ended and math.isinf(loop.max_batches)
        return int(ahead + steps.ready - steps.processed)

    return unused


def replaces(state: Any) -> bool:
    """Whether it is a StatefulDataLoader's, in a checkpoint whose count of steps can stand in."""
    return bool(caller("_FitLoop.")) and _is_torchdatas(state)


def _is_torchdatas(state: Any) -> bool:
    return "_iterator_finished" in state


class Sampler:
    """Lightning names the epoch only to a loader's sampler."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        if loop := _training_on(self._loader):
            _begin_epoch(loop, type(self._loader))
        elif not caller("_FabricDataLoader."):  # It counts from 0 again after a resume.
            self._loader.set_epoch(epoch)


def _begin_epoch(loop: Any, kind: type[Loader]) -> None:
    """The epoch is `current_epoch`. The one that a sampler is told skips one in some resumes."""
    fetcher, epoch = loop._data_fetcher, loop.trainer.current_epoch
    if fetcher.fetched > len(getattr(fetcher, "batches", ())):
        return  # That was the last epoch's pass, and the loop opens the next.
    stateful = [each for each in loop._combined_loader.flattened if hasattr(each, "state_dict")]
    unloaded = dict(zip(map(id, stateful), loop._combined_loader_states_to_load, strict=False))
    loaders = [each for each in stateful if isinstance(each, kind)]
    changed = [_catch_up(loader, loop, unloaded.get(id(loader))) for loader in loaders]
    loop._combined_loader_states_to_load = []
    if any(changed) or any(
        each._progress and each._progress.start.epoch != epoch for each in loaders
    ):
        iter(fetcher)


def _catch_up(loader: Loader, loop: Any, state: Any) -> bool:
    """Loads what Lightning has not. Tells whether there was anything."""
    epoch, steps = loop.trainer.current_epoch, loop.epoch_loop.batch_progress
    if state and not _is_torchdatas(state):
        try:
            loader.load_state_dict(state)
        except StateError:
            if state.get("epoch", -1) >= epoch:  # A new epoch may have new data.
                raise
        return True
    start = loader._progress and loader._progress.start
    moved_on = steps.is_last_batch and loop.epoch_loop.restarted_on_train_batch_end
    if not loop.restarting or moved_on or not steps.current.processed:
        return False
    if start and (start.states or start.step or start.ended):
        return False
    loader._skip_to(epoch, steps.current.processed)  # The checkpoint is of another loader.
    return True


def resumed_epoch(dataset: Any, has_position: Callable[[], bool]) -> int | None:
    """For `to_torch`: the epoch that a job goes on with, where it does so from that epoch's start.

    Refuses a resume in mid-epoch that would lose or repeat batches.
    """
    loop = caller("_FitLoop.setup_data")
    if not loop or not (steps := loop.epoch_loop.batch_progress).total.ready:
        return None
    if not loop.restarting:
        return int(loop.epoch_progress.current.processed)
    combined = loop._combined_loader
    loaders = [each for each in combined.flattened if getattr(each, "dataset", None) is dataset]
    restored = has_position() or any(hasattr(each, "load_state_dict") for each in loaders)
    if restored and not steps.is_last_batch and not math.isinf(max(combined.limits)):
        return None
    raise StateError(
        "Lightning would lose or repeat batches of to_torch() in resuming from this checkpoint. "
        "Give it ds.to_dataloader(), which goes on exactly from the same checkpoint"
    )
