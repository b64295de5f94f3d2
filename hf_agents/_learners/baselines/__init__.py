"""Published learners to compare with. `python -m benchmarks tuning` tunes their main options."""
