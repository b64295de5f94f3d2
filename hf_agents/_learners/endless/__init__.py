"""Learners for tasks that never end. docs/average-reward.md says what is reconstructed."""
