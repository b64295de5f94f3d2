"""The `hf-agents` command."""
