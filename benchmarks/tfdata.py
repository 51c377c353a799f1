"""tf.data at each of the settings that may be its best."""

from typing import Any

from benchmarks.harness import Job


def settings_of(
    dataset: Any, *, serial: bool = False, prefetch: bool = False, by_hand: Any = None
) -> dict[str, Job]:
    """As it comes, and without autotuning, which costs it time on short passes.

    `serial` also tries it on one thread, and `prefetch` with one at its end. `by_hand` is the same
    dataset with numbers for `AUTOTUNE`, to run without autotuning in its place.
    """
    import tensorflow as tf  # Here, so that a process that measures memory does not hold it.

    options = tf.data.Options()
    options.autotune.enabled = False
    untuned = (dataset if by_hand is None else by_hand).with_options(options)
    peers: dict[str, Job] = {"tf.data": lambda: dataset, "tf.data untuned": lambda: untuned}
    if prefetch:
        prefetched = dataset.prefetch(tf.data.AUTOTUNE)
        peers["tf.data with prefetch"] = lambda: prefetched
    if serial:
        options = tf.data.Options()
        options.experimental_optimization.map_parallelization = False
        options.experimental_optimization.map_and_filter_fusion = True
        options.threading.private_threadpool_size = 1
        alone = untuned.with_options(options)
        peers["tf.data on one thread"] = lambda: alone
    return peers
