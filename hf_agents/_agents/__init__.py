"""Agents join an environment to a learner, and certify what it recommends."""
