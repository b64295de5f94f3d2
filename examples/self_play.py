"""Learn a small game of soccer, and then try to exploit the result."""

import pettingzoo

from hf_agents import Agent, FixedOpponent, SelfPlay, duality_gap
from hf_envs import model_of

game = pettingzoo.make("parallel", "hf/Soccer-v0", size=(2, 4), horizon=20)
agent = SelfPlay(game, seed=0).learn(episodes=20_000)
print(f"Duality gap: {duality_gap(model_of(game), agent.policy):.2f}")

against_it = FixedOpponent(game, agent.policy, "player_0")
challenger = Agent(against_it, reward_range=(-1, 1), value_range=(-1, 1), seed=0)
print(challenger.learn(episodes=200).certificate())
