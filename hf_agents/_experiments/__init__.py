"""Comparisons of learners, and the contract that each must meet."""
