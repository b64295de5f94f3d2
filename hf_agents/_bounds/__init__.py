"""High-probability bounds on values, computed from data. docs/proof.md has the proof."""
