"""An agent as the content of a saved file. See docs/saving.md."""
