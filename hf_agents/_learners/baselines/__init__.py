"""Known learners to compare with. Their defaults come from `python -m benchmarks.tuning`."""
