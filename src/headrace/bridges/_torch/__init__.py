"""Into PyTorch."""

from headrace._core.packages import needing

with needing("torch", "to_torch"):
    from headrace.bridges._torch.dataset import to_torch
    from headrace.bridges._torch.loader import to_dataloader

__all__ = ["to_dataloader", "to_torch"]
