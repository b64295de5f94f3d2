"""Policies: the public `Policy`, and the compact tables behind it."""
