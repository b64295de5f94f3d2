"""Plays finished policies, ours or anyone's."""
