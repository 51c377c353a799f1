"""petastorm's own errors."""

from headrace.compat._reader.errors import (
    DecodeFieldError,
    NoDataAvailableError,
    PetastormMetadataError,
)

__all__ = ["DecodeFieldError", "NoDataAvailableError", "PetastormMetadataError"]
