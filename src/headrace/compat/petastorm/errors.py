"""petastorm's own errors."""

from headrace.compat._reader.errors import DecodeFieldError as DecodeFieldError
from headrace.compat._reader.errors import NoDataAvailableError as NoDataAvailableError
from headrace.compat._reader.errors import PetastormMetadataError as PetastormMetadataError
