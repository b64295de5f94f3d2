"""Proves that one trained Stable-Baselines3 policy is better than another."""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from hf_agents import certify


def trained(steps: int) -> PPO:
    env = make_vec_env("CartPole-v1", n_envs=8, seed=0)
    options = {"n_steps": 32, "batch_size": 256, "learning_rate": 1e-3}
    return PPO("MlpPolicy", env, seed=0, **options).learn(steps)


new, old = trained(8000), trained(500)

# An episode pays 1 for each step, and lasts at most 500. Play stops once the sign is proved.
envs = gym.make_vec("CartPole-v1", num_envs=16, vectorization_mode="sync")
found = certify(envs, new, against=old, threshold=0, episodes=1000, return_range=(0, 500), seed=0)

print(f"Estimate: the new policy's lead is {found.estimate}")
print(f"Proved lead, after {found.episodes} pairs of episodes: {found.lower:.1f}")
