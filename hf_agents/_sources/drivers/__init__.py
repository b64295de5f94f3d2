"""Each driver follows a learner's plans in one kind of environment, and yields the transitions."""
