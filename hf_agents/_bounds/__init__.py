"""High-probability bounds on values, computed from data. docs/certificate.md has the proof."""
