"""Where petastorm keeps this error."""

from headrace.compat._reader.errors import DecodeFieldError as DecodeFieldError
