"""Inpainting of multispectral stacks, with one structure for all bands."""

from rigatino.pipeline.multispectral.stack import inpaint_stack

__all__ = ["inpaint_stack"]
