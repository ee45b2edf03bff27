"""Calibrated prediction intervals, and the variance across variants."""
