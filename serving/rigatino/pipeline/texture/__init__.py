"""Patch-based texture transfer from the unmasked pixels, guided by the prediction of the model."""
