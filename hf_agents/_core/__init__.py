"""What every other part builds on: the objective, the declarations and the numbering of actions."""
