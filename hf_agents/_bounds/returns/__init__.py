"""Evidence from whole episodes: confidence sequences for a mean return."""
