"""Inference on arrays: from pixels and a mask to inpainted pixels and their uncertainty."""
