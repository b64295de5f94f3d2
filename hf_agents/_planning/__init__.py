"""From sets of models to values, strategies and proofs."""
