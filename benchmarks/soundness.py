"""How often the certificate is ever wrong, on random models with rare large rewards and noise."""

import numpy as np

from benchmarks.common import at_most, over_seeds, table
from hf_agents import Agent, SelfPlay, best_response, evaluate, solve
from hf_agents.assumptions import tightest_value_range
from hf_envs import TabularGame, TabularMDP

CHECKS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


def random_model(rng, players):
    size, actions = rng.integers(2, 7), tuple(rng.integers(1, 4, players))
    transitions = rng.dirichlet(np.full(size, rng.choice([0.1, 1])), (size, *actions))
    rewards = rng.uniform(-1, 1, transitions.shape) * (rng.random(transitions.shape) < 0.6)
    if rng.random() < 0.5:  # The last state becomes rare, and entering it pays a hundredfold.
        transitions[..., -1] = rng.uniform(0, 0.01, transitions.shape[:-1])
        transitions[..., 0] += 1e-3
        transitions /= transitions.sum(axis=-1, keepdims=True)
        rewards[..., -1] = 100 * rng.choice([-1, 1], transitions.shape[:-1])
    options = {"initial": rng.dirichlet(np.ones(size)), "terminal": [size - 1] * rng.integers(2)}
    model = (TabularMDP, TabularGame)[players - 1](
        transitions, rewards, rng.integers(1, 12), **options
    )
    noise = rng.choice(["none", "bernoulli", "uniform"])
    return model if noise == "none" else model.with_noise(noise)


def ever_wrong(seed, players):
    rng = np.random.default_rng([seed, players])
    model = random_model(rng, players)
    low, high = tightest_value_range(model)
    value_range = (low - 1e-9, high + 1e-9) if rng.random() < 0.5 else None
    agent, epsilon = (
        (Agent, SelfPlay)[players - 1](model, value_range=value_range, seed=seed),
        rng.choice([None, 1e-9]),
    )
    for episodes in CHECKS:
        certificate = agent.learn(
            episodes=episodes - agent.num_episodes, epsilon=epsilon
        ).certificate()
        if players == 1:
            secured, conceded = evaluate(model, agent.policy), solve(model).value
        else:
            secured = -best_response(model, agent.policy, "player_0").value
            conceded = best_response(model, agent.policy, "player_1").value
        if certificate.lower > secured + 1e-9 or certificate.upper < conceded - 1e-9:
            return True
    return False


def run():
    return table(
        at_most(
            f"Runs ever wrong, of {runs:,} on random {kind}",
            sum(over_seeds(lambda s, p=players: ever_wrong(s, p), runs)),
            0.05 * runs,
        )
        for kind, players, runs in (("MDPs", 1, 1000), ("games", 2, 500))
    )
