"""Tables of numbers in text."""
