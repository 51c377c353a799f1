"""Decoding image files, for `decode_image`, `decode_images` and `CompressedImageCodec`."""
