"""The geometry of textured meshes: their triangles, and the seams of their texture."""
