"""`to_dataloader`: a DataLoader that splits by rank, counts epochs and resumes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

from torch.utils.data import DataLoader, IterableDataset

from headrace._core import nests
from headrace._core.errors import ArgumentError, ArgumentTypeError, StateError
from headrace._core.properties import cached_property
from headrace._plan import checks, ranks
from headrace._plan import state as states
from headrace._plan.adapting import adapted
from headrace._plan.cursor import unrepeatable
from headrace._plan.epochs import named_run, next_run, shared_random_states
from headrace._plan.functions.traced import is_tf_function
from headrace._plan.handle import Handle, wrap
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import Node
from headrace._plan.ranks import State
from headrace._plan.stamps import checksum
from headrace._plan.walks import walk
from headrace.bridges._torch import accelerate, lightning, splitting
from headrace.bridges._torch.devices import Mover
from headrace.bridges._torch.epochs import Epochs
from headrace.bridges._torch.exchange import Exchange
from headrace.bridges._torch.passes import LoaderIterator, steps_here, steps_in_workers, unchanged
from headrace.bridges._torch.progress import Checkpoint, History, Progress
from headrace.bridges._torch.ranks import RankWorker

FORMAT = "headrace-loader"
_VERSION = 1


class _Share(NamedTuple):
    node: Node
    rank: int
    world_size: int
    separate: bool
    """Whether a rank resumes only from its own state, and so only at the same world size."""
    exchange: Exchange | None


@dataclass(eq=False, repr=False)
class _Batches(IterableDataset):  # type: ignore[misc]
    """Holds the arguments, since Lightning makes a loader anew from DataLoader's own."""

    node: Node
    place: tuple[int, int] | None
    pad: bool
    device: Any
    check_files: bool
    strict: bool
    trials: Epochs = field(default_factory=lambda: Epochs([]))
    """Where the workers note that they give the same rows."""
    _shares: dict[object, _Share] = field(default_factory=dict)

    def share(self, place: tuple[int, int] | None, pad: bool = False) -> _Share:
        job = splitting.job()
        place = self.place or place or job
        if (key := (place, job, pad)) not in self._shares:
            node = splitting.for_rank(self.node, *place, self.pad or pad)
            rank, count = ranks.place_of(self.node) or place
            sharded = not ranks.ranked(self.node) and splitting.is_sharded(self.node, rank, count)
            separate, exchange = sharded or bool(ranks.binding(node)), None
            exchanges = (separate or ranks.has_lanes(node)) and 1 < count <= job[1]
            if exchanges and not unrepeatable(node):
                exchange = Exchange(separate, rank, count)
            self._shares[key] = _Share(node, rank, count, separate, exchange)
        return self._shares[key]

    def __iter__(self) -> NoReturn:
        raise ArgumentTypeError(
            "iterate over the loader of to_dataloader itself, and not over its dataset. It resumes "
            "from its own state, so leave out skip_first_batches"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shares": {}}


class Loader(DataLoader):  # type: ignore[misc]
    """What `to_dataloader` gives."""

    dataset: _Batches
    _named: int | None = None
    _loaded: Checkpoint | None = None
    """Where the next pass starts."""
    start_epoch = 0
    """Where a loop over epochs begins: at the epoch of a loaded state, or else at 0."""
    _out_of_step = False
    """Whether the ranks may have counted different numbers of passes."""
    _accelerator: Any = None
    _place: tuple[int, int] | None = None
    """The rank and world size that a trainer has for its data."""

    use_stateful_dataloader = True
    """It makes accelerate's `save_state` and `load_state` include this."""

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`prepare` then gives this loader back, where it would split the batches again."""
        if accelerator := accelerate.preparing():
            self._accelerator, self._place = accelerator, accelerate.place(accelerator)
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None: ...

    @property
    def sampler(self) -> lightning.Sampler:
        return lightning.Sampler(self)

    @sampler.setter
    def sampler(self, _: Any) -> None: ...

    def _share(self) -> _Share:
        self._place = lightning.place() or self._place
        return self.dataset.share(self._place)

    @cached_property
    def _history(self) -> History:
        return History()

    @property
    def _progress(self) -> Progress | None:
        return self._history.current()

    def _predicting(self) -> Node | None:
        """The padded plan, if Lightning predicts from batches that this loader splits."""
        share, given = self._share(), self.dataset
        if share.world_size == 1 or share.separate or given.pad or ranks.ranked(given.node):
            return None
        if lightning.is_evaluating() and 0 <= share.node.cardinality() < given.node.cardinality():
            warnings.warn(
                "a last batch has fewer rows than there are ranks, and is left out. To count each "
                "row once, pass pad=True to to_dataloader, and use the mask",
                stacklevel=2,
            )
        return given.share(self._place, pad=True).node if lightning.is_predicting() else None

    def __len__(self) -> int:
        return len(wrap(self._predicting() or self._share().node))

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Makes every pass from now on this epoch. Until then, each pass is the next epoch.

        A state that was loaded is left only for a later epoch than its own.
        """
        self._named = checks.at_least(0)("epoch", epoch)
        self._history.leave()

    def _next_start(self) -> Checkpoint:
        named, loaded, latest = self._named, self._loaded, self._progress
        if not loaded and latest and not latest.ended:
            # A pass that was never read is not used up, and neither is a resumed one by a peek.
            unread = latest.steps == latest.start.step and named is None
            if unread or (named == latest.start.epoch and not latest.is_open):
                loaded = latest.start
        if loaded and (named is None or named <= loaded.epoch):
            is_over = loaded.ended and named != loaded.epoch
            return Checkpoint(loaded.epoch + 1) if is_over else loaded
        if named is not None:
            return Checkpoint(named)
        if latest:
            return Checkpoint(latest.start.epoch + 1)
        # A loader that is made anew in each epoch must move on, so the dataset counts the first.
        run = next_run(self._share().node)
        self._out_of_step = bool(run.counted and run.counted.out_of_step)
        first = Checkpoint(max((epoch for _, epoch in run.seeds.values()), default=0))
        self._history.move_to(Progress(first, None))
        return first

    def _require_agreed(self, node: Node) -> None:
        if self._named is not None or self._loaded:
            self._out_of_step = False
        elif (latest := self._progress) and latest.steps > latest.start.step and not latest.ended:
            self._out_of_step |= latest.steps != node.cardinality()
        if self._out_of_step and shared_random_states(node)[1]:
            raise ArgumentError(
                "an earlier pass over this data was broken off, as by next(iter(loader)) or break, "
                "so this rank may be an epoch ahead of the others, and rows would be lost. Call "
                "loader.set_epoch(epoch) before each epoch"
            )

    def __iter__(self) -> Iterator[Any]:
        unused = lightning.join(self)
        node, rank, _, _, exchange = self._share()
        start = self._next_start()
        self._require_agreed(node)
        if self._named != start.epoch:
            self._named = None
        if start.step and not start.ended and start.step != node.cardinality():
            states.require_resumable(node)
        self._loaded = None
        self._history.move_to(progress := Progress(start, unused))
        collate = self.collate_fn
        if padded := self._predicting():  # Ranks predict on their own, so need no equal steps.
            node, exchange, collate = padded, None, partial(_for_prediction, collate)
        own = replace(start, states=self._own(start.states))
        steps = partial(steps_in_workers, self, rank) if self.num_workers else steps_here
        accelerator, device = self._accelerator, self.dataset.device
        if device is None and accelerator and accelerator.device_placement:
            device = accelerator.device
        batches = LoaderIterator(
            partial(steps, node, own, self.dataset.check_files, collate),
            progress,
            self._history,
            partial(exchange.publish, start.epoch) if exchange else None,
            Mover(device, self.pin_memory),
            looks_ahead=bool(accelerator),
        )
        if accelerator:
            return accelerate.reporting(batches, node.cardinality(), accelerator)
        return (batch for batch in batches if batch is not None) if padded else batches

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON values that describe the position after the last batch that was given."""
        share = self._share()
        latest = None if self._loaded else self._progress
        state, ended = latest.latest() if latest else (None, False)
        at = latest.start if latest else self._loaded or self._next_start()
        if unrepeatable(share.node):
            # Trainers save a state unasked. It serves between epochs, and is refused within one.
            at = Checkpoint(at.epoch, latest.steps if latest else at.step, ended or at.ended)
        elif ended or not (state or at.step):
            # No position is needed between epochs, only the seeds and what tells the plan.
            own = [] if share.separate else [states.of_all([self._unread(at.epoch).state_dict()])]
            at = Checkpoint(at.epoch, latest.steps if latest else at.step, ended or at.ended, own)
        elif state:
            own = [state()]
            if share.exchange:
                own = share.exchange.gather(at.epoch, own[0])
            whole = not share.separate and len(own) == share.world_size
            at = Checkpoint(at.epoch, ranks.step_of(own[0]["position"]), False, own)
            at = replace(at, states=[states.of_all(own)]) if whole else at
        return {"format": FORMAT, "version": _VERSION, **vars(at)}

    def load_state_dict(
        self, state: Any, *, check_files: bool | None = None, strict: bool | None = None
    ) -> None:
        """Makes the next pass go on from `state`, at any world size and worker count.

        Ranks that share no process group, and have lanes, need the list of all their states.
        """
        if lightning.replaces(state):
            return
        first, *others = map(_checkpoint, state if isinstance(state, list | tuple) else [state])
        if any(replace(other, states=first.states) != first for other in others):
            raise StateError("the states are from different steps. Save them after the same batch")
        if check_files is not None:
            self.dataset.check_files = checks.flag("check_files", check_files)
        given = list({checksum(s): s for at in [first, *others] for s in at.states}.values())
        if given and not (self.dataset.strict if strict is None else strict):
            own, node = self._own(given), self._unread(first.epoch)._node
            changed = dict(
                zip(map(id, own), adapted(node, own, self.dataset.check_files), strict=True)
            )
            given = [changed.get(id(each), each) for each in given]
        if given:
            # It checks the plan and the files, and gives the random stages their seeds.
            checked = self._unread(first.epoch)
            checked.load_state_dict(self._own(given), check_files=self.dataset.check_files)
        if self._progress and self._named == self._progress.start.epoch:
            self._named = None
        self._loaded, self.start_epoch = replace(first, states=given), first.epoch + first.ended
        self._history.leave()

    def _own(self, given: list[State]) -> list[State]:
        """Those that this rank reads. Each shard is a plan of its own."""
        share = self._share()
        if share.separate and len(given) == share.world_size:
            return [given[share.rank]]
        return given[:1] if share.separate else given

    def _unread(self, epoch: int) -> DatasetIterator:
        node = RankWorker(self._share().node, 1, 0)
        return DatasetIterator(node, named_run(node, epoch))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_history": History()}


def _checkpoint(state: Any) -> Checkpoint:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise StateError("this is not a state that a loader of to_dataloader gave")
    if state.get("version") != _VERSION:
        raise StateError(
            f"the state has version {state.get('version')!r}, and this headrace reads version "
            f"{_VERSION}. Upgrade headrace"
        )
    match state:
        case {"epoch": int(epoch), "step": int(step), "ended": bool(ended), "states": list(own)}:
            if min(epoch, step) >= 0:
                return Checkpoint(epoch, step, ended, own)
    raise StateError("the state is damaged: it does not have the parts that state_dict() gives")


def unpadded(padded: tuple[Any, Any]) -> tuple[Any, int]:
    """A slice without its padding, and the count of its rows. If that is 0, one row is left."""
    batch, count = padded[0], int(padded[1].sum())
    return nests.map_leaves(lambda leaf: leaf[: count or 1], batch), count


def _for_prediction(collate: Callable[[Any], Any], padded: tuple[Any, Any]) -> Any:
    """None for a slice that is all padding."""
    batch, count = unpadded(padded)
    return collate(batch) if count else None


def _usable_workers(dataset: Handle, asked: int) -> int:
    functions = (fn for node in walk(dataset._node) for fn in node.functions())
    if (count := checks.at_least(0)("num_workers", asked)) and any(map(is_tf_function, functions)):
        warnings.warn(
            "num_workers is left out, since TensorFlow may hang in a forked worker. A tf.function "
            "runs on several cores with num_parallel_calls",
            stacklevel=4,
        )
        return 0
    return count


def to_dataloader(
    dataset: Handle,
    rank: int | None,
    world_size: int | None,
    pad: bool,
    num_workers: int,
    pin_memory: bool,
    device: Any,
    collate_fn: Callable[[Any], Any] | None,
    check_files: bool,
    strict: bool,
) -> Loader:
    place = None
    if rank is not None or world_size is not None:
        if rank is None or world_size is None:
            raise ArgumentError("pass both rank and world_size, or neither")
        place = checks.at_least(0)("rank", rank), checks.positive("world_size", world_size)
        if (own := ranks.place_of(dataset._node)) and tuple(own) != place:
            raise ArgumentError(
                f"these batches are those of rank {own[0]} of {own[1]} already. Leave out for_rank"
            )
    pad, check_files = checks.flag("pad", pad), checks.flag("check_files", check_files)
    batches = _Batches(
        dataset._node, place, pad, device, check_files, checks.flag("strict", strict)
    )
    if place or splitting.job()[1] > 1:
        batches.share(None)  # Its refusals then point to this call.
    return Loader(
        batches,
        batch_size=None,
        num_workers=_usable_workers(dataset, num_workers),
        pin_memory=checks.flag("pin_memory", pin_memory),
        collate_fn=checks.function("collate_fn", collate_fn or unchanged),
    )
