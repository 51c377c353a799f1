"""Into PyTorch."""

from headrace._core.packages import needing

with needing("torch", "to_torch"):
    from headrace.bridges._torch.dataset import to_torch

__all__ = ["to_torch"]
