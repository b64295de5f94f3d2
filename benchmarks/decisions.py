"""Episodes to prove a decision, beside PyDSMC's sound method; and how often a verdict is wrong."""

from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.common import UNIT, model, over_seeds, table
from benchmarks.logged_tasks import GAMMA, Task
from hf_agents import Agent, Log, certify, solve
from hf_envs import TabularEnv, TabularMDP

SEEDS, RUNS = 21, 200
TERMS = {"gamma": GAMMA, **UNIT}


def lake_policies():
    """FrozenLake, its best policy, and the same one moving right in state 14."""
    lake = model("FrozenLake-v1")
    best = solve(lake).policy
    worse = np.array([best.probabilities(np.arange(16), step) for step in range(100)])
    worse[:, 14] = np.eye(4)[2]
    return lake, best, worse


def coin(chance):
    flip = TabularMDP.from_outcomes([[[(chance, 0, 1, True), (1 - chance, 0, 0, True)]]], 1)
    return gym.Wrapper(TabularEnv(flip))


def episodes(env, policy, seeds=SEEDS, **question):
    def needed(seed):
        return certify(env, policy, return_range=(0, 1), seed=seed, **question).episodes

    return np.median(over_seeds(needed, seeds))


def pydsmc_episodes(chance, width):
    """It fixes its number of samples beforehand, so that number does not depend on the seed."""
    from pydsmc.statistics import ClopperPearsonIntervalMethod

    method, rng = ClopperPearsonIntervalMethod(width / 2, binomial=True), np.random.default_rng(0)
    for played in range(1, 10**6):
        method.add_sample(float(rng.random() < chance))
        if method.get_interval()[0]:
            return played


def peer_table():
    _, best, _ = lake_policies()
    rows = []
    for name, env, policy, chance, width in (
        ("FrozenLake's best policy", "FrozenLake-v1", best, 0.744, 0.1),
        ("FrozenLake's best policy", "FrozenLake-v1", best, 0.744, 0.02),
        ("An event of chance 0.001", coin(0.001), [0], 0.001, 0.02),
        ("An event of chance 0.001", coin(0.001), [0], 0.001, 0.002),
    ):
        ours = episodes(env, policy, SEEDS if width > 0.05 else 5, epsilon=width)
        rows.append([name, str(width), ours, pydsmc_episodes(chance, width)])
    return table(rows, ["Episodes to bound the value of", "Width", "`certify`", "PyDSMC"])


def width_ratio(seed, state=None):
    """For the best policy, and the same one with another action in one state: by default, any."""
    task = Task(seed)
    log, other = Log(task.log(task.softened(), 10_000)), task.best.copy()
    state = task.rng.choice(np.delete(np.arange(len(other)), task.goal)) if state is None else state
    other[state] = np.roll(other[state], 1)
    apart = sum(certify(log, policy, **TERMS).gap for policy in (task.best, other))
    return certify(log, task.best, against=other, **TERMS).gap / apart


def log_is_wrong(rng):
    """Whether a bound on a difference, or on the improvement, is wrong on a small task's log."""
    task, cut = Task(int(rng.integers(2**31)), 4, 2, 3), rng.choice([50, 4])
    columns, behaviour = task.learners_log(int(rng.choice([40, 400, 4000])), 4, cut)
    log = Log({name: c for name, c in columns.items() if name != "next_state" or cut == 50})
    first, second = (rng.multinomial(rng.choice([1, 1, 4]), [0.5] * 2, 4) for _ in range(2))
    first, second = (each / each.sum(axis=1, keepdims=True) for each in (first, second))
    found = certify(log, first, against=second, fixed_in_advance=rng.random() < 0.5, **TERMS)
    agent = Agent(log, **TERMS)
    least = agent.report().figures["improvement_lower"]
    return not (
        found.lower - 1e-9 <= task.value(first) - task.value(second) <= found.upper + 1e-9
        and least <= task.value(task.table(agent)) - behaviour
    )


def wrong_verdict(seed):
    """The truth equals the threshold, so any verdict is wrong. Odd seeds compare two policies."""
    twins = TabularMDP.from_outcomes(
        [[[(0.5, 0, r, True) for r in order] for order in ((0, 1), (1, 0))]], 1
    )
    question = {"against": [1], "threshold": 0} if seed % 2 else {"threshold": 0.5}
    found = certify(twins, [0], episodes=2000, seed=seed, **question)
    return not found.lower <= question["threshold"] <= found.upper


def run():
    _, best, worse = lake_policies()
    above = episodes("FrozenLake-v1", best, threshold=0.6, episodes=10**5)
    better = episodes("FrozenLake-v1", best, against=worse, threshold=0, episodes=10**5)
    ratios = over_seeds(width_ratio, SEEDS)
    wrong_logs = sum(over_seeds(lambda seed: log_is_wrong(np.random.default_rng(seed)), RUNS))
    rows = [
        ("Episodes to prove FrozenLake's best policy above 0.6", above),
        ("Pairs to prove it better than one that is 0.088 worse", better),
        (
            "Two policies that differ in one random state, on a log: width over that of subtracting",
            np.median(ratios),
        ),
        ("… if that state is the start", np.median(over_seeds(partial(width_ratio, state=0), 5))),
        (
            f"Wrong verdicts in {RUNS} runs where the truth equals the threshold",
            sum(over_seeds(wrong_verdict, RUNS)),
        ),
        (f"Logs of {RUNS} with a wrong difference or improvement", wrong_logs),
    ]
    return f"{peer_table()}\n\n{table(rows)}"
