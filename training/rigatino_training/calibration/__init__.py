"""Fits the 90% prediction interval on held-out images."""
