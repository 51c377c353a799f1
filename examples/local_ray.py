"""A Ray of one's own, which stays on this machine."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray Data would ask a Prometheus server on this machine.
    "RAY_DATA_USAGE_DISABLED": "1",
    # Otherwise Ray swaps 127.0.0.1 for the address that routes to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # Otherwise its workers all but stop while anything else keeps the cores busy.
    "RAY_worker_niceness": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@contextmanager
def local_ray(cpus: int | None = None) -> Iterator[None]:
    """Enter it before Ray is imported, which is when Ray reads its environment."""
    # Given no token, Ray would leave one in the home folder.
    os.environ.update(QUIET, RAY_AUTH_TOKEN=secrets.token_hex())
    import ray
    from ray._private.node import Node

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before local_ray could keep it on loopback")
    # Its sockets lie here, and their paths may have only about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        try:
            # With the dashboard and usage statistics both off, this server still starts, and asks
            # the metadata addresses of three clouds which one it is in.
            with mock.patch.object(Node, "start_api_server"):
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    resources={"TPU": 0},  # Their type is also asked of a metadata address.
                    include_dashboard=False,
                    _node_ip_address="127.0.0.1",
                    _temp_dir=folder,
                )
            yield
        finally:
            ray.shutdown()


@contextmanager
def local_train() -> Iterator[None]:
    """For Ray Train in a `local_ray`, where its cleaner would wait in vain for the API server."""
    from ray.train.v2._internal.execution.callback import ControllerCallback
    from ray.train.v2.api import data_parallel_trainer as trainer

    with mock.patch.object(trainer, "PlacementGroupCleanerCallback", ControllerCallback):
        yield
