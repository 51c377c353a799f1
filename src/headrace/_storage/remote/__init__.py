"""Files behind URLs. fsspec is imported when the first of them is used."""
