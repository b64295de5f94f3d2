"""Tables and pictures of a policy, with whatever is known of its values."""
