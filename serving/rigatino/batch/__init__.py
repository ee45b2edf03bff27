"""Resumable processing of directories."""
