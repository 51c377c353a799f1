"""The other ranks' states, for plans in which each rank knows only its own position.

A collective call would hang a job in which one rank saves alone. So each rank leaves its state in
the key-value store of `torch.distributed` at every step, and one that saves reads them there.
"""

from __future__ import annotations

import json
import zlib
from collections import Counter
from datetime import timedelta

from torch import distributed

from headrace._core.errors import StateError
from headrace._plan.ranks import State, step_of
from headrace._plan.stamps import checksum

_WAIT = timedelta(minutes=2)
_FEWEST_KEPT = 128
_KEPT_BY_ALL = 16384

_published: Counter[str] = Counter()


def _name_of(state: State, separate: bool) -> str:
    if not separate:  # All ranks build lanes alike.
        return checksum([state["plan"], state["files"], state["lambdas"]])
    # Shards are plans of their own, so the ranks count the loaders that they have read.
    kinds = checksum([stage.partition("(")[0] for stage in state["plan"]])
    _published[kinds] += 1
    return f"{kinds}.{_published[kinds]}"


class Exchange:
    def __init__(self, separate: bool, rank: int, world_size: int) -> None:
        self._separate, self._rank, self._world_size = separate, rank, world_size
        self._name = ""
        self._kept = max(_KEPT_BY_ALL // world_size, _FEWEST_KEPT)
        """The steps that a rank may be ahead of one that saves."""
        self._keys: dict[str, None] = {}

    def _key(self, epoch: int, state: State, rank: int) -> str:
        self._name = self._name or _name_of(state, self._separate)
        return f"headrace/{self._name}/{epoch}/{step_of(state['position'])}/{rank}"

    def publish(self, epoch: int, state: State) -> None:
        key, store = self._key(epoch, state, self._rank), _store()
        store.set(key, zlib.compress(json.dumps(state).encode(), 1))
        self._keys.pop(key, None)
        self._keys[key] = None
        if len(self._keys) > self._kept:
            del self._keys[oldest := next(iter(self._keys))]
            store.delete_key(oldest)

    def gather(self, epoch: int, own: State) -> list[State]:
        """Those of all ranks at the step of `own`."""
        keys, store = [self._key(epoch, own, rank) for rank in range(self._world_size)], _store()
        try:
            store.wait(keys, _WAIT)
        except RuntimeError as error:
            absent = [rank for rank, key in enumerate(keys) if not store.check([key])]
            raise StateError(
                f"the loader's state needs the positions of the ranks {absent} at step "
                f"{step_of(own['position'])} of epoch {epoch}. They have not come to it in "
                f"{_WAIT.seconds} s, or are over {self._kept} steps past it. Let all ranks make "
                "the same loaders and take the same steps"
            ) from error
        return [json.loads(zlib.decompress(value)) for value in store.multi_get(keys)]


def _store() -> distributed.Store:
    return distributed.distributed_c10d._get_default_store()
