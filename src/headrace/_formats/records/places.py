"""What the record formats share: their limit and their spec."""

from __future__ import annotations

from headrace._core.specs import TensorSpec, string

MAX_RECORD_BYTES = 1 << 30
SPEC = TensorSpec((), string)
