"""Continuous observations and actions, with no wrapper and nothing to tune.

Nothing is proved from the model that the agent fits, so `certify` proves a bound from fresh episodes.
"""

from hf_agents import Agent, certify

agent = Agent("MountainCarContinuous-v0", seed=0).learn(3000)
print(f"Mean return: {agent.estimate().value:.1f}")  # Standing still scores 0.

proof = certify("MountainCarContinuous-v0", agent, return_range=(-100, 100), episodes=200, seed=0)
print(f"It is proved to be at least {proof.lower:.1f}.")
