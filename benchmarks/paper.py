"""Li & Yang's full algorithms, reward-free exploration, and `certify`."""

import itertools

import numpy as np

from benchmarks.common import UNIT, model, over_seeds, seconds, table
from hf_agents import Agent, SelfPlay, certify, duality_gap, evaluate, explore, solve
from hf_agents.assumptions import omitted_reach
from hf_envs import TabularGame

EPSILON = 0.1


def full(name, seed, **options):
    known = model(name)
    if isinstance(known, TabularGame):
        agent = SelfPlay(known, "mg-full", seed=seed).learn(epsilon=EPSILON)
        return duality_gap(known, agent.policy), agent.num_episodes
    agent = Agent(known, "mdp-full", seed=seed, learner_kwargs=options).learn(epsilon=EPSILON)
    return solve(known).value - evaluate(known, agent.policy), agent.num_episodes


def reach_after_exploring(seed):
    """Pairs that were never discovered count as omitted."""
    lake = model("FrozenLake-v1")
    found = explore(lake, epsilon=EPSILON, seed=seed)
    return omitted_reach(
        lake, found.omitted | (set(itertools.product(range(16), range(4))) - set(found.counts))
    )


def episodes_to_certify(**declared):
    def episodes(seed):
        lake = model("FrozenLake-v1")
        return certify(lake, solve(lake).policy, epsilon=EPSILON, seed=seed, **declared).episodes

    return np.median(over_seeds(episodes, 5))


def run():
    rows = []
    for name in (
        "hf/StayAlive-v0",
        "hf/NoisyStayAlive-v0",
        "FrozenLake-v1",
        "hf/StayAliveDuel-v0",
        "hf/RandomGame-v0",
    ):
        errors, episodes = np.transpose(over_seeds(lambda seed, name=name: full(name, seed), 20))
        rows.append(
            (f"Practical preset on {name}: seeds of 20 within 0.1", (errors <= EPSILON).sum())
        )
        rows.append(("… the most episodes", episodes.max()))
    results = []
    taken = seconds(
        lambda: results.extend(full("hf/StayAlive-v0", 0, preset="paper", generative=True))
    )
    reaches = np.array(over_seeds(reach_after_exploring, 20))
    return table(
        [
            *rows,
            ("Paper preset, generative, on stay alive: seconds", taken),
            ("… suboptimality", results[0]),
            (
                "`explore` on FrozenLake-v1: seeds of 20 where omitted pairs are met with chance ≤ 0.1",
                (reaches <= EPSILON).sum(),
            ),
            (
                "`certify` of the optimal FrozenLake-v1 policy to 0.1, episodes with `return_range`",
                episodes_to_certify(return_range=(0, 1)),
            ),
            ("… with the other two ranges", episodes_to_certify(**UNIT)),
        ]
    )
