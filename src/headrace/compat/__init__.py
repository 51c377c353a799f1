"""The call signatures of other libraries, over our datasets."""
