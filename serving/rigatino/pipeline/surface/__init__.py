"""Inpainting of a mesh's texture, with context that follows the surface."""

from rigatino.pipeline.surface.inpainting import inpaint_surface

__all__ = ["inpaint_surface"]
