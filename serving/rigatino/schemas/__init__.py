"""Request and result models, their serialization, and output file names."""
