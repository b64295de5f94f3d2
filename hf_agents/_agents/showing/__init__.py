"""What an agent has learned, as values, tables and pictures. See docs/values.md."""
