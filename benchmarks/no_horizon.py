"""The total reward until the end, against a well-chosen horizon; and the cost of a discount near 1."""

import itertools
import math
from collections import Counter
from functools import cache, partial

import numpy as np

from benchmarks.common import model, over_seeds, seconds, table, told_only, undeclared
from hf_agents import Agent, SelfPlay, compare
from hf_agents._experiments.rows import runs_of
from hf_envs._models import TabularMDP, with_horizon

SEEDS = 21


def blackjack():
    """Gymnasium's rules, without the bonus for a natural. A hand is its sum and whether it is soft."""
    cards = [(min(card, 10), 1 / 13) for card in range(1, 14)]

    def drawn(total, soft, card):
        total, soft = (total + 11, True) if card == 1 and total <= 10 else (total + card, soft)
        return (total - 10, False) if total > 21 and soft else (total, soft)

    @cache
    def payoffs(own, dealer):
        if dealer[0] >= 17:
            return {1 if dealer[0] > 21 else int(np.sign(own - dealer[0])): 1.0}
        results = Counter()
        for card, chance in cards:
            for payoff, p in payoffs(own, drawn(*dealer, card)).items():
                results[payoff] += chance * p
        return results

    def outcomes(state, action):
        hand, showing = state
        if action == "stick":
            return [(p, None, r) for r, p in payoffs(hand[0], drawn(0, False, showing)).items()]
        hands = [(p, drawn(*hand, card)) for card, p in cards]
        return [(p, None, -1) if new[0] > 21 else (p, (new, showing), 0) for p, new in hands]

    start = Counter()
    for (first, _), (second, _), (showing, _) in itertools.product(cards, repeat=3):
        start[drawn(*drawn(0, False, first), second), showing] += 13**-3
    return TabularMDP.from_rules(start, lambda state: ["stick", "hit"] if state else [], outcomes)


# The model, a well-chosen horizon, the tolerance and the budget in steps.
TASKS = {
    "CliffWalking": (partial(model, "CliffWalking-v1"), 50, 1, 3000),
    "Slippery CliffWalking": (partial(model, "CliffWalking-v1", is_slippery=True), 300, 5, 30_000),
    "Taxi": (partial(model, "Taxi-v4"), 200, 1, 30_000),
    "Blackjack": (blackjack, 10, 0.03, 60_000),
}


def steps_to_stay(make, horizon, tolerance, budget):
    """The median of the steps from which the policy stays within the tolerance."""
    task = {"task": lambda: undeclared(with_horizon(make(), horizon))}
    rows = compare(task, ["horizon-free"], total_timesteps=budget, seeds=SEEDS, jobs=2).rows
    needed = []
    for run in runs_of(rows)["task"]["horizon-free"]:
        assert not run[-1]["error"], run[-1]
        short = [row["timesteps"] for row in run if row["suboptimality"] > tolerance]
        needed.append(
            min(
                (r["timesteps"] for r in run if r["timesteps"] > max(short, default=0)),
                default=math.inf,
            )
        )
    return np.median(needed)


def cliff_proof(horizon, seed):
    cliff = with_horizon(model("CliffWalking-v1"), horizon)
    declared = {"reward_range": (-100, -1), "min_probability": 1}
    return told_only(cliff, declared, seed).learn(epsilon=0.001)


def tic_tac_toe_proof(horizon, seed):
    declared = {"reward_range": (-1, 1), "min_probability": 1}
    return SelfPlay("classic/tictactoe-v3", horizon=horizon, seed=seed, **declared).learn(
        epsilon=0.001
    )


def lake_proof(seed):
    declared = {"reward_range": (0, 1), "value_range": (0, 1), "min_probability": 0.25}
    return told_only(with_horizon(model("FrozenLake-v1"), None), declared, seed).learn(epsilon=0.1)


def episodes_of(proof, seeds=11):
    return np.median(over_seeds(lambda seed: proof(seed).num_episodes, seeds))


def discounted_seconds(gamma):
    def learn(seed):
        Agent("FrozenLake-v1", gamma=gamma, seed=seed).learn(episodes=100)

    learn(0)  # Compiles.
    return sum(seconds(partial(learn, seed)) for seed in range(5))


def run():
    rows = []
    for name, (make, horizon, *rest) in TASKS.items():
        without, known = (steps_to_stay(make, each, *rest) for each in (None, horizon))
        rows.append((f"{name}: steps to stay within {rest[0]}, with no horizon", without))
        rows.append((f"… over those with a horizon of {horizon}", without / known))
    for name, proof, horizon, seeds in (
        ("CliffWalking", cliff_proof, 100, 11),
        ("Tic-tac-toe", tic_tac_toe_proof, 9, 3),
    ):
        without, known = (episodes_of(partial(proof, each), seeds) for each in (None, horizon))
        rows.append((f"{name}: episodes to an exact proof, with no horizon", without))
        rows.append((f"… over those with a horizon of {horizon}", without / known))
    rows.append(
        ("FrozenLake, `min_probability=0.25`: episodes to a gap of 0.1", episodes_of(lake_proof))
    )
    slowest = max(discounted_seconds(1 - 10.0**-digits) for digits in (3, 4, 6, 8))
    what = "100 episodes of FrozenLake, at the slowest gamma up to 1 − 1e-8: time over that at 0.99"
    rows.append((what, slowest / discounted_seconds(0.99)))
    return table(rows)
