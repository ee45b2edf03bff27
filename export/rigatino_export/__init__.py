"""Converts checkpoints to a Triton model repository. Requires the `train` extra."""
