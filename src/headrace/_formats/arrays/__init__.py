"""Files of arrays, whose first axis is the rows: NumPy, token shards and HDF5."""
