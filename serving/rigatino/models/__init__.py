"""Inpainting models: one adapter for each kind of network, and a registry that finds them by name."""
