"""Continuous observations, cut into cells.

A cell does not tell exactly where the car is, so the observations are not Markov and a certificate
would mean nothing. Judge the policy by its returns.
"""

import gymnasium as gym

from hf_agents import Agent

env = gym.wrappers.DiscretizeObservation(gym.make("MountainCar-v0"), bins=14)
agent = Agent(env, seed=0).learn(episodes=400)

total = 0.0
for seed in range(20):
    (observation, _), done = env.reset(seed=seed), False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(agent.predict(observation)[0])
        total, done = total + reward, terminated or truncated
print(f"Mean return: {total / 20:.0f}")  # Never reaching the flag scores -200.
