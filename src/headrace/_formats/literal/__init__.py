"""XLA text literals: a line with a shape, then a line for each cell."""

from headrace._formats.literal.reading import read_literal
from headrace._formats.literal.writing import write_literal

__all__ = ["read_literal", "write_literal"]
