"""One module per network. Images are (B, 3, H, W) in [0, 1]; `mask` is (B, 1, H, W), 1 where pixels are missing."""
