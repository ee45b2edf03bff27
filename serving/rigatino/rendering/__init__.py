"""Visualizations of inference results. Nothing here runs inference."""
