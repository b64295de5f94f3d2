"""Approximate values from samples. Nothing that is proved depends on them."""
