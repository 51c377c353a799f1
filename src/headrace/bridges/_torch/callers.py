"""Finding the trainer that has called, since trainers tell a loader little and a dataset nothing.

A forked DataLoader worker has the stack of the process that started it.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


def caller(*methods: str) -> Any:
    """The nearest object on the stack in a method whose qualified name starts so, or None."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not frame.f_code.co_qualname.startswith(methods):
        frame = frame.f_back
    return frame and frame.f_locals.get("self")
