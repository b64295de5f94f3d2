"""The values that every other part passes around: layouts, counts, policies and plans."""
