"""Hugging Face's `Trainer`, over batched datasets."""

from headrace._core.packages import needing

with needing("transformers", "headrace.bridges.transformers", "transformers[torch]"):
    import transformers  # noqa: F401

from headrace.bridges.transformers._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]
