"""Adapters that turn what an environment returns into checked transitions."""
