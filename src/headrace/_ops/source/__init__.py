"""`from_source`: the items of anything with `__len__` and `__getitem__`."""
