"""Where data come from: environments and logs. Both yield batches of transitions."""
