"""From data to bounds that hold. docs/certificate.md has the proof."""
