"""Pinning batches and copying them to a device, beside the model's work."""

from __future__ import annotations

from collections.abc import MutableMapping
from copy import copy
from typing import Any

import torch


class Mover:
    """Made on the consumer's thread, whose current GPU is the one that is meant."""

    def __init__(self, device: Any, pin_memory: bool) -> None:
        self._device = None if device is None else torch.device(device)
        self._stream = None
        if self._device and self._device.type == "cuda":
            self._stream = torch.cuda.Stream(self._device)
            self._device = self._stream.device
        # A copy from pageable memory would not overlap with the model's work.
        self._pins = (pin_memory or bool(self._stream)) and torch.cuda.is_available()
        self._gpu = self._device if self._stream else self._pins and torch.cuda.current_device()

    def __bool__(self) -> bool:
        return self._pins or bool(self._device and self._device.type != "cpu")

    def move(self, batch: Any) -> Any:
        """Called on another thread. The copy is complete when this returns."""
        if self._pins:
            torch.cuda.set_device(self._gpu)
            batch = _each(batch, "pin_memory")
        if self._stream is None:
            return _each(batch, "to", self._device) if self._device else batch
        with torch.cuda.stream(self._stream):
            batch = _each(batch, "to", self._device, non_blocking=True)
        self._stream.synchronize()
        return batch

    def hand_over(self, batch: Any) -> None:
        """Keeps its memory from the next copies until the consumer's stream is done with it."""
        if self._stream:
            _each(batch, "record_stream", torch.cuda.current_stream(self._device))


def _each(value: Any, method: str, *args: Any, **options: Any) -> Any:
    """Calls the method of each tensor, or other object that has it, in what `collate_fn` gave."""
    if isinstance(value, MutableMapping):
        other = copy(value)
        other.update({key: _each(part, method, *args, **options) for key, part in value.items()})
        return other
    if hasattr(value, method):
        return getattr(value, method)(*args, **options)
    if isinstance(value, list | tuple):
        parts = (_each(part, method, *args, **options) for part in value)
        return getattr(type(value), "_make", type(value))(parts)
    return value
