"""Windows of consecutive rows."""

from headrace.schema.ngram import NGram

__all__ = ["NGram"]
