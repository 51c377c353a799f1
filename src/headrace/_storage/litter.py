"""The files that a folder or a glob does not stand for."""

# What systems and tools leave among files without being asked, in lower case.
_LITTER = frozenset({"thumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__"})


def is_hidden(name: str) -> bool:
    """Office locks an open file with one named "~$...", and editors back one up as "...~"."""
    return name.startswith((".", "~$")) or name[-1] == "~" or name.lower() in _LITTER
