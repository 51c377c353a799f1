"""petastorm's own errors, and the built-in ones that its readers raise."""

from headrace._core.errors import HeadraceError


class DecodeFieldError(HeadraceError, RuntimeError):
    """A cell cannot be decoded."""


class NoDataAvailableError(HeadraceError, RuntimeError):
    """There are fewer row groups than shards."""


class PetastormMetadataError(HeadraceError):
    """A dataset has no stored Unischema."""


class ReaderError(HeadraceError, RuntimeError):
    """A reader cannot give what it was asked for."""


class UnsupportedError(HeadraceError, NotImplementedError):
    """These arguments, or this call, cannot work together with the rest."""
