"""A TensorFlow server with two devices, which knows nothing of headrace. Ends with its input."""

import os
import sys

sys.modules["headrace"] = None

import tensorflow as tf  # noqa: E402

config = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
server = tf.distribute.Server({"worker": ["127.0.0.1:0"]}, config=config)
print(server.target.removeprefix("grpc://"), flush=True)
sys.stdin.read()
os._exit(0)
