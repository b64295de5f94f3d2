"""Saved files: the archive, its encoding, and writing that never endangers an old file."""
