"""Windows of consecutive rows."""

from headrace._schema.ngram.window import NGram, name_of

__all__ = ["NGram", "name_of"]
