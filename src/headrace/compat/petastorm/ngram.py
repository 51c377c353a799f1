"""Windows of consecutive rows."""

from headrace._schema.ngram import NGram

__all__ = ["NGram"]
