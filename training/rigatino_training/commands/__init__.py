"""The `rigatino` commands that need the `train` extra."""
