"""pycarbon's readers, their TensorFlow adapters, and the stored schema."""
