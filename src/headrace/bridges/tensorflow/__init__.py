"""TensorFlow: the type rules of the bridge, and reading on the host for a remote worker."""

from headrace.bridges.tensorflow._types import sanitize, tf_dtype

__all__ = ["sanitize", "tf_dtype"]
