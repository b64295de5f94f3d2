"""Learners that fit a model to the observations themselves. No certificate depends on one."""
