"""`cached_property` without a lock, as it is from Python 3.12 on.

In 3.11 all instances share one, so a child that is forked while a thread holds it waits for ever.
"""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, func):
            super().__init__(func)
            self.lock = nullcontext()
