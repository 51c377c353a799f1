"""petastorm's readers over any `Catalog`, and what their arguments are made of."""
