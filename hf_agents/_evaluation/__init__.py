"""How good is anyone's policy? `evaluate` answers from a model, and `certify` from samples."""
