"""A sharding that spans two processes, which meet on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

SCRIPT = """
import json, sys
import jax, numpy
from jax.sharding import Mesh, NamedSharding, PartitionSpec
import headrace as hr

address, index = sys.argv[1], int(sys.argv[2])
# Moving a batch takes no communication.
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(
    address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
sharding = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
batches = iter(hr.Dataset.range(14).shard(2, index).batch(4).to_jax(sharding))
batch = next(batches)
held = [[shard.index[0].start, *shard.data.tolist()] for shard in batch.addressable_shards]
padded = hr.Dataset.range(8).map(numpy.arange).padded_batch(8).for_rank(index, 2)
assert next(iter(padded.to_jax(sharding))).shape == (8, 7)
try:
    next(batches)
except hr.SpecError as error:
    print(json.dumps([batch.shape, held, str(error)]))
"""


def test_each_process_gives_its_part_of_the_batch():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with ExitStack() as stack:
        processes = []
        for index in "01":
            command = [sys.executable, "-c", SCRIPT, address, index]
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(processes[-1].kill)
        results = [json.loads(process.communicate(timeout=120)[0]) for process in processes]
    for index, (shape, held, error) in enumerate(results):
        assert shape == [8]
        assert held == [[4 * index + row, index + 2 * row] for row in range(4)]
        assert "a batch of 3 does not divide among 4 devices" in error
