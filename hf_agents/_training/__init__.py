"""The learning loop, and all that an agent holds between two calls to it."""
