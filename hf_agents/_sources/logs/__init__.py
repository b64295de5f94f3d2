"""From a table of what happened to checked rows, and from those to batches."""
