"""Following Lightning's fit loop.

Lightning opens the first pass before it names the epoch, loads a loader's state only from some
checkpoints, and reads one batch ahead where the length is unknown. Only the loop tells of these.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from headrace._core.errors import ArgumentError, StateError
from headrace.bridges._torch.callers import caller
from headrace.bridges._torch.progress import Checkpoint

if TYPE_CHECKING:
    from headrace.bridges._torch.loader import Loader

_INEXACT = (
    "Lightning would lose or repeat batches of to_torch() in resuming from this checkpoint. "
    "Give it ds.to_dataloader(), which goes on exactly from the same checkpoint"
)

_ahead: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
"""How far a loop's epoch is ahead of its data's. Lightning counts an epoch that `max_steps` cut
short, and after a resume counts the rest of it as another."""


def _epoch(loop: Any) -> int:
    return int(loop.trainer.current_epoch) - _ahead.get(loop, 0)


def place() -> tuple[int, int] | None:
    """Ranks that hold parts of one model have one rank for the data."""
    loop = caller("_FitLoop.", "_EvaluationLoop.", "_PredictionLoop.")
    given = loop and loop.trainer.distributed_sampler_kwargs
    return (given["rank"], given["num_replicas"]) if given else None


def _training_on(loader: Any) -> Any:
    """The fit loop, if it has called and this is one of its training loaders."""
    loop = caller("_FitLoop.")
    loaders = getattr(loop and loop._combined_loader, "flattened", ())
    return loop if any(loader is each for each in loaders) else None


def join(loader: Loader) -> Callable[[bool], int] | None:
    """As a pass is opened. Gives the count of the batches that are taken and not yet trained on."""
    if not (loop := _training_on(loader)) or caller("_DataFetcher.") is not loop._data_fetcher:
        return None
    loader.set_epoch(loader._loaded.epoch if loader._loaded else _epoch(loop))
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
            if caller("_EvaluationLoop.") is None:  # The training loader may validate too.
                _begin_epoch(loop, type(self._loader))
        elif caller("_FabricDataLoader.") is None:  # It counts from 0 again after a resume.
            self._loader.set_epoch(epoch)


def _begin_epoch(loop: Any, kind: type[Loader]) -> None:
    """Opens the first pass again if the loop, which now knows where it is, needs another."""
    fetcher, steps = loop._data_fetcher, loop.epoch_loop.batch_progress
    if fetcher.fetched > len(getattr(fetcher, "batches", ())):
        return  # That was the last epoch's pass, and the loop opens the next.
    after_last = steps.is_last_batch and loop.epoch_loop.restarted_on_train_batch_end
    in_epoch = loop.restarting and not after_last
    stateful = [each for each in loop._combined_loader.flattened if hasattr(each, "state_dict")]
    unloaded = dict(zip(map(id, stateful), loop._combined_loader_states_to_load, strict=False))
    loop._combined_loader_states_to_load = []
    starts = {
        loader: _start(loader, loop, unloaded.get(id(loader)), in_epoch)
        for loader in stateful
        if isinstance(loader, kind)
    }
    if after_last and math.isinf(loop.max_batches):
        # Lightning does this only for a known length. It would otherwise count on from the last
        # epoch, and so accumulate gradients over other batches and validate at other steps.
        steps.increment_completed()
        steps.reset_on_run()
        loop.epoch_loop.reset_restart_stage()
    if any(loader._loaded or start != _opened(loader) for loader, start in starts.items()):
        for loader, start in starts.items():
            loader._loaded = start
        iter(fetcher)
    # Lightning cycles the shorter of several loaders, and does not save which have ended before.
    ended = getattr(loop._combined_loader._iterator, "_consumed", [])
    for index, each in enumerate(loop._combined_loader.flattened[: len(ended)]):
        if in_epoch and isinstance(each, kind) and starts[each].step < steps.current.processed:
            ended[index] = True


def _opened(loader: Loader) -> Checkpoint:
    assert loader._progress is not None
    return loader._progress.start


def _start(loader: Loader, loop: Any, unloaded: Any, in_epoch: bool) -> Checkpoint:
    """Where the pass must start. `in_epoch` says that the loop goes on with its count of steps."""
    if unloaded and not _is_torchdatas(unloaded):
        with nullcontext() if in_epoch else suppress(StateError):  # A new epoch may have new data.
            loader.load_state_dict(unloaded)
    saved, steps = loader._loaded or _opened(loader), loop.epoch_loop.batch_progress
    if not (saved.states or saved.step or saved.ended):  # Any checkpoint is of another loader.
        return Checkpoint(_epoch(loop), steps.current.processed if in_epoch else 0)
    if not in_epoch and (saved.ended or steps.total.ready):
        saved = Checkpoint(saved.epoch + 1)
    _ahead[loop] = loop.trainer.current_epoch - saved.epoch
    return saved


def is_predicting() -> bool:
    return caller("_PredictionLoop.") is not None


def is_evaluating() -> bool:
    return caller("_EvaluationLoop.") is not None


def is_opening() -> bool:
    """Whether one of Lightning's loops is opening a pass."""
    return caller("_DataFetcher.__iter__") is not None


@contextmanager
def postponing(refusals: list[Exception]) -> Iterator[None]:
    """Keeps an error for the first batch, since Lightning hides one from `iter` behind its own."""
    try:
        yield
    except (ArgumentError, StateError) as error:
        if not is_opening():
            raise
        refusals.append(error)


def is_measuring() -> bool:
    """Whether the fit loop is asking for a length before its first pass."""
    loop = caller("_FitLoop.setup_data")
    return loop is not None and loop._data_fetcher is None


def resumed_epoch(dataset: Any, has_position: Callable[[], bool]) -> int | None:
    """For `to_torch`: the epoch that a job goes on with, where it does so from that epoch's start.

    Refuses a resume in mid-epoch that would lose or repeat batches.
    """
    loop = caller("_FitLoop.setup_data")
    if not loop:
        return None
    if not (steps := loop.epoch_loop.batch_progress).total.ready:
        # `estimated_stepping_batches` opens the pass before the loop has loaded its checkpoint.
        if "loops" in loop.trainer._checkpoint_connector._loaded_checkpoint:
            raise StateError(_INEXACT)
        return None
    # In 2.5.1, a loop that has loaded a checkpoint opens this pass twice, which skips an epoch.
    twice = getattr(loop, "_loaded_from_state_dict", False) and not hasattr(loop, "is_resuming")
    if not loop.restarting and not (twice and dataset._node.random_states):
        return int(loop.epoch_progress.current.processed)
    combined = loop._combined_loader
    loaders = [each for each in combined.flattened if getattr(each, "dataset", None) is dataset]
    restored = has_position() or any(hasattr(each, "load_state_dict") for each in loaders)
    in_epoch = loop.restarting and not steps.is_last_batch
    if restored and in_epoch and not math.isinf(max(combined.limits or [0])):
        return None
    raise StateError(_INEXACT)
