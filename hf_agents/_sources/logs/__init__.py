"""Reads a table of what happened into checked rows, and turns those into batches."""
