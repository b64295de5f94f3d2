"""What Stable-Baselines3's tools expect of an agent."""
