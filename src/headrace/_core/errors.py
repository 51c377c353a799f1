"""The errors that headrace raises. Each also derives from the fitting built-in."""


class HeadraceError(Exception):
    """The base of every error that headrace itself raises."""


class FormatError(HeadraceError, ValueError):
    """A file is not valid in the format that it was read as. The message starts with the place."""


class ArgumentError(HeadraceError, ValueError):
    """An argument has a value that cannot work."""


class ArgumentTypeError(HeadraceError, TypeError):
    """An argument, or the result of a user's function, is of the wrong type."""


class SpecError(HeadraceError, ValueError):
    """An element does not have the structure, shape or dtype that a stage needs."""


class StateError(HeadraceError, ValueError):
    """An iterator's state cannot be taken, or does not belong to this plan and these files."""


class MissingFileError(HeadraceError, FileNotFoundError):
    """A path does not exist, or a pattern matches nothing."""


class ExistingFileError(HeadraceError, FileExistsError):
    """A write would replace something that it was not asked to."""


class FileChangedError(HeadraceError, OSError):
    """A file changed during a read. If rows were being read, this is also a `FormatError`."""


class StoreError(HeadraceError, OSError):
    """A store is down, refused a request, or did not answer properly. It says nothing of the data.

    `ignore_errors` never drops it, and the iterator keeps its place. To skip dead links, catch it
    in the function that reads them, and raise another error.
    """


class WorkerError(HeadraceError, RuntimeError):
    """A worker process died."""


class MissingPackageError(HeadraceError, ModuleNotFoundError):
    """An optional package, such as a framework, is not installed."""


# Tracebacks then show the name to catch.
for _error in (HeadraceError, *HeadraceError.__subclasses__()):
    _error.__module__ = "headrace"
