"""Other libraries' APIs, on top of headrace's datasets. See docs/migrating.md.

Each name takes the arguments of its original, with the same meaning. Only the differences are
described here.
"""
