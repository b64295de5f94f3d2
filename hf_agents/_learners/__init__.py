"""Learning algorithms. They see a task and its samples, and never an environment."""
