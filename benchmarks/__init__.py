"""Scripts that regenerate every published figure. Run `python -m benchmarks [NAME...]`."""
