"""`tf.train.Example` messages, to and from arrays."""
