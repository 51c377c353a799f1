"""WebDataset shards: tar files in which the members that share a key make a sample."""
