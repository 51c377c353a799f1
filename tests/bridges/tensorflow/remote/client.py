"""Connects to the worker whose address is its input, and writes what each case saw as JSON."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace as hr
from headrace.bridges.tensorflow import distribute, read_table, read_text

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
address = sys.stdin.readline().strip()
with socket.create_server(("127.0.0.1", 0)) as free:
    own = f"127.0.0.1:{free.getsockname()[1]}"
cluster = tf.train.ClusterSpec({"worker": [address], "localhost": [own]})
# As on a hosted TPU, this makes the worker the default device.
tf.config.experimental_connect_to_cluster(
    tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, master=address)
)
DEVICES = [f"/job:worker/replica:0/task:0/device:CPU:{number}" for number in range(2)]
strategy = tf.distribute.MirroredStrategy(DEVICES, tf.distribute.ReductionToOneDevice())
local = strategy.experimental_local_results
PATH = tf.constant("data/table.txt")


def listening():
    """The addresses on which the two servers listen, as the kernel writes them."""
    ports = {f"{int(each.rpartition(':')[2]):04X}" for each in (address, own)}
    tables = (table.read_text() for table in Path("/proc/net").glob("tcp*"))
    rows = [line.split() for table in tables for line in table.splitlines()]
    return [row[1][-13:-5] for row in rows if row[3] == "0A" and row[1][-4:] in ports]


def default_device():
    return tf.identity(PATH).device


def read_file():
    return tf.function(tf.io.read_file)(PATH).numpy().decode()


def read_file_under_cpu():
    @tf.function
    def read(path):
        with tf.device("/cpu:0"):
            return tf.io.read_file(path)

    return read(PATH).numpy().decode()


def both(path):
    return read_table(path, columns=[1]), read_text(path, 4)


def shown(table, lines):
    return [table.numpy().tolist(), [line.decode() for line in lines.numpy()]]


def eagerly():
    return shown(*both(PATH))


def in_a_function():
    return shown(*tf.function(both)(PATH))


def under_a_device():
    @tf.function
    def read(path):
        with tf.device(DEVICES[1]):
            return both(tf.strings.join([path, ""]))

    with tf.device(DEVICES[1]):
        return shown(*read(PATH))


def in_a_replica():
    return shown(*local(tf.function(lambda: strategy.run(both, (PATH,)))())[1])


def in_a_local_map():
    with tf.device("/job:localhost"):
        return shown(*next(iter(tf.data.Dataset.from_tensors(PATH).map(both))))


def in_a_map():
    return shown(*next(iter(tf.data.Dataset.from_tensors(PATH).map(both))))


def bad_row():
    return tf.function(read_table)(tf.constant("data/bad.txt")).numpy().tolist()


def slices():
    ds = hr.TableDataset("data/table.txt").map(
        lambda row: {
            "row": row,
            "name": f"row {row[0]:.0f}",
            "sparse": hr.SparseTensor([[int(row[0]) // 2]], row[1:], [4]),
        }
    )
    batches = distribute(ds.batch(4), strategy)

    @tf.function(input_signature=[batches.element_spec])
    def step(batch):
        return strategy.run(
            lambda got: [
                got["row"],
                tf.strings.upper(got["name"]),
                tf.sparse.to_dense(got["sparse"]),
            ],
            (batch,),
        )

    [batch] = batches
    return [
        {
            "devices": [t.device for t in tf.nest.flatten(given, expand_composites=True)],
            "rows": rows.numpy().tolist(),
            "names": [name.decode() for name in names.numpy()],
            "dense": dense.numpy().tolist(),
        }
        for given, (rows, names, dense) in zip(local(batch), local(step(batch)), strict=True)
    ]


def training():
    with strategy.scope():
        weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)

    def descend(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((weight * x - y) ** 2)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))

    step = tf.function(lambda batch: strategy.run(descend, batch))
    rows = hr.TableDataset("data/table.txt").map(lambda row: (row[0], 3 * row[0]))
    batches = distribute(rows.shuffle(4, seed=0).batch(2), strategy)
    for _ in range(10):
        for batch in batches:
            step(batch)
    return [float(weight.numpy()), step.experimental_get_tracing_count()]


def resuming():
    def batches():
        return iter(distribute(hr.Dataset.range(16).shuffle(16, seed=0).batch(4), strategy))

    def rest(iterator):
        return [np.concatenate(local(batch)).tolist() for batch in iterator]

    first, second = batches(), batches()
    next(first)
    second.load_state_dict(first.state_dict())
    return [rest(first), rest(second)]


def short_batch():
    return len(list(distribute(hr.Dataset.range(7).batch(4), strategy)))


def bad_row_in_a_batch():
    return len(list(distribute(hr.TableDataset("data/bad.txt").batch(2), strategy)))


def outcome(case):
    try:
        return globals()[case]()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


print(json.dumps({case: outcome(case) for case in sys.argv[1:]}))
left_open = iter(distribute(hr.Dataset.counter().batch(2), strategy))
next(left_open)
