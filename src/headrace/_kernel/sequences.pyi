"""native/sequences/sequences.h describes these."""

import numpy as np
from numpy.typing import NDArray

_Counts = NDArray[np.int64]
_Ids = NDArray[np.int32]

def apportion(weights: _Counts, owed: _Counts, picks: _Counts) -> None: ...
def fit(lengths: _Counts, length: int, best: bool, places: _Counts) -> int: ...
def number(
    places: _Counts, lengths: _Counts, length: int, segments: _Ids, positions: _Ids
) -> None: ...
