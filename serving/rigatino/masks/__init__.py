"""Mask decoding, generation and analysis. In every boolean mask, True marks a pixel to fill."""
