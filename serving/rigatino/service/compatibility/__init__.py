"""The APIs of other products, each with its own request translation and error format."""
