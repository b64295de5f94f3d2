"""The public agents, with their reports, explanations and pictures."""
