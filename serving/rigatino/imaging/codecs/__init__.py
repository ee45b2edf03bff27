"""One module per file format. Each implements `base.Codec` and is imported on first use."""
