"""Policy evaluation for any policy: `evaluate` works from a model, and `certify` from samples."""
