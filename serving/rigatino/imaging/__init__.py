"""Image decoding and encoding, including metadata."""
