"""TensorFlow: the type rules of the bridge, and reading on the host for a remote worker.

Once TensorFlow is connected to a remote worker, such as a hosted TPU, `tf.io.read_file` looks for
files there, and fails with "File system scheme '[local]' not implemented" or "No such file or
directory". With this module your process reads, and the worker gets only tensors. It is tested with
a remote CPU worker, but not on a TPU or with `MultiWorkerMirroredStrategy`.

The two reading ops work eagerly, in a `tf.function` and in a `tf.data` map. In a graph, their
errors arrive as `tf.errors.OpError`. They call into this process, so they cannot be saved in a
SavedModel or compiled by XLA. Under a `TPUStrategy`, read before `strategy.run`.
"""

from headrace._core.packages import needing as _needing

with _needing("tensorflow", "the TensorFlow bridge"):
    from headrace.bridges.tensorflow._distribute import distribute
    from headrace.bridges.tensorflow._ops import read_table, read_text
    from headrace.bridges.tensorflow._types import sanitize, tf_dtype

__all__ = ["distribute", "read_table", "read_text", "sanitize", "tf_dtype"]
