"""TensorFlow: the type rules of the bridge, and reading on the host for a remote worker."""

from headrace._core.packages import needing as _needing

with _needing("tensorflow", "the TensorFlow bridge"):
    from headrace.bridges.tensorflow._distribute import distribute
    from headrace.bridges.tensorflow._ops import read_table, read_text
    from headrace.bridges.tensorflow._types import sanitize, tf_dtype

__all__ = ["distribute", "read_table", "read_text", "sanitize", "tf_dtype"]
