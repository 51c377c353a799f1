"""The one format of `save`, `snapshot` and a `cache` on disk: a frame for each block."""
