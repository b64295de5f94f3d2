"""From experience to bounds that hold. docs/certificate.md has a section for each file."""
