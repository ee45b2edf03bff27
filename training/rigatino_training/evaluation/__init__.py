"""Measures the served pipeline against ground truth."""
