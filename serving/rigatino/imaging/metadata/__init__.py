"""Metadata cleaning and orientation."""
