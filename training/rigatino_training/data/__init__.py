"""Training images and synthetic masks."""
