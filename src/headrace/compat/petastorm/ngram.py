"""Windows of consecutive rows."""

from headrace._schema.ngram import NGram as NGram
