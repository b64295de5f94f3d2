"""Robust and optimistic value iteration: bounds on values over sets of models."""
