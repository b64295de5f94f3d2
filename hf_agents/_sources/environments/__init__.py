"""From what an environment says to checked transitions."""
