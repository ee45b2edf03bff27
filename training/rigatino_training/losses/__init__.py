"""Loss functions. `mask` is (B, 1, H, W), 1 where pixels are missing."""
