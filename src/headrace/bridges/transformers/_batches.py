"""What training and evaluation share: this rank's loader, and the model's inputs from a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from transformers import DefaultDataCollator, default_data_collator

from headrace._core import nests
from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace._ops.batch import Batching
from headrace._ops.ranks.for_rank import _require_alike
from headrace._ops.ranks.lanes import batch_sizes, batchings
from headrace._ops.ranks.rows import rows_before
from headrace._plan.handle import wrap
from headrace._plan.ranks import ranked
from headrace.bridges._torch.loader import Loader, unpadded
from headrace.bridges._torch.passes import unchanged
from headrace.bridges._torch.splitting import is_sharded


def is_ours(data: object) -> bool:
    return isinstance(data, Dataset | Loader)


class Batches:
    """Stands where the Trainer has a DataLoader.

    The Trainer finds no `set_epoch` here, since it miscounts epochs when it resumes.
    """

    def __init__(self, trainer: Any, data: Any, purpose: str, each_row: bool) -> None:
        self.trainer, args = trainer, trainer.args
        self.replicas = _replicas(trainer)
        place = args.process_index // self.replicas, args.world_size // self.replicas
        options = {
            "num_workers": args.dataloader_num_workers,
            "pin_memory": args.dataloader_pin_memory and args.device.type != "cpu",
        }
        self._collate = None
        if isinstance(data, Loader):
            # It is made again, since the Trainer knows the padding and the ranks that it needs.
            given, place = data.dataset, data.dataset.place or place
            options = {name: getattr(data, name) or value for name, value in options.items()}
            options |= {"device": given.device, "check_files": given.check_files}
            options["strict"] = given.strict
            self._collate = None if data.collate_fn is unchanged else data.collate_fn
            data = wrap(given.node)
        self.node = data._node
        if not batchings(self.node):
            raise ArgumentError(
                f"the dataset for {purpose} has no batches. End it with batch(n), where n is the "
                "size of a batch over all devices, or with rebatch(n) if its elements are batches"
            )
        self.dataset = data
        self._shards = place[1] if not ranked(self.node) and is_sharded(self.node, *place) else 1
        self.batch_size = max(batch_sizes(self.node), default=1) * self._shards
        if self.replicas > 1 and place[1] == 1:
            _require_alike(self.node)  # The loader would take this for a job of one process.
        pad = each_row and place[1] > 1
        collate = partial(_counted, self._collate, pad) if each_row else self._collate
        self.loader: Loader = data.to_dataloader(
            rank=place[0], world_size=place[1], pad=pad, collate_fn=collate, **options
        )
        self._used = trainer._get_collator_with_removed_columns(lambda one: one[0], purpose)

    def __len__(self) -> int:
        return len(self.loader)

    def rows(self) -> int:
        """Those of an epoch. A short last batch counts as full where only reading would tell."""
        stage, *others = batchings(self.node)
        full = len(self) * self.batch_size
        if isinstance(stage, Batching) and not others:
            rows = rows_before(stage).cardinality()
            if rows >= 0 and stage.cardinality() == self.node.cardinality():
                return min(rows * self._shards, full)
        return full

    def read(self, epoch: int) -> Iterator[Any]:
        self.loader.set_epoch(epoch)
        return iter(self.loader)

    def inputs(self, batch: Any) -> Any:
        """Runs in the Trainer's process, whose saved random state then covers the collator."""
        if self._collate:
            return batch
        batch, collator = self._used([batch]), self.trainer.data_collator
        if collator is not default_data_collator and type(collator) is not DefaultDataCollator:
            return collator(nests.transpose(batch, len(nests.leaves(batch)[0]), list))
        if not isinstance(batch, Mapping):
            raise ArgumentError(
                f"the Trainer passes a batch to the model by keyword, so it must be a dict, not a "
                f"{type(batch).__name__}. Make a dict of each row with map"
            )
        # The default collator stacks rows, which is done, and does the following.
        inputs = {key: value for key, value in batch.items() if not _is_text(value)}
        for name in ("label_ids", "label"):
            if (labels := inputs.pop(name, None)) is not None:
                real = labels.is_floating_point()
                inputs["labels"] = labels.float() if real else labels.long()
        return inputs


def _counted(collate: Callable[[Any], Any] | None, padded: bool, element: Any) -> tuple[Any, int]:
    """A batch without padding, and its count of rows. If that is 0, the model still gets one."""
    batch, count = unpadded(element) if padded else (element, len(nests.leaves(element)[0]))
    return (collate(batch) if collate else batch), count


def _is_text(value: Any) -> bool:
    return isinstance(value, list) and isinstance(value[0], str | bytes)


def _replicas(trainer: Any) -> int:
    """How many neighbouring ranks hold parts of one model, and so must get the same rows."""
    config = getattr(trainer.accelerator, "parallelism_config", None)
    if getattr(config, "sp_size", 1) > 1:
        raise ArgumentError(
            "DeepSpeed's sequence parallelism reads ahead of the Trainer, so a checkpoint would "
            "skip rows. Use context parallelism (cp_size) in place of sp_size"
        )
    tensor = max(trainer.get_tp_size(), getattr(config, "tp_size", 1))
    return int(tensor * getattr(config, "cp_size", 1))
