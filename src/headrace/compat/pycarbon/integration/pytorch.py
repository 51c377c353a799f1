"""A reader's rows in batches of PyTorch's tensors."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from headrace.compat import _torch
from headrace.compat._torch import decimal_friendly_collate

__all__ = ["DataLoader", "decimal_friendly_collate"]


class DataLoader(_torch.DataLoader):
    """petastorm's `DataLoader`, which here also widens int8, as pycarbon does."""

    _widened: ClassVar[Mapping[Any, Any]] = {**_torch.DataLoader._widened, np.int8: np.int16}
