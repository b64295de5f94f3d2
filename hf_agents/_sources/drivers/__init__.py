"""Drivers play plans in one kind of environment each, and report batches of transitions."""
