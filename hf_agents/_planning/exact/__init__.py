"""Exact solvers for known models."""
