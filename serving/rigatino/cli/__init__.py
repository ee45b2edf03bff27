"""The `rigatino` command."""
