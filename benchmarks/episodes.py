"""The episodes that the default learner needs, and its regret."""

from functools import partial

from benchmarks.common import UNIT, at_least, at_most, model, over_seeds, table, undeclared
from benchmarks.planning import SEPSIS
from benchmarks.solving import sepsis
from hf_agents import Agent, compare, evaluate, solve
from hf_envs._models import with_horizon

SEEDS = 21

# The model, what is declared, the tolerance and the target.
TASKS = {
    "FrozenLake-v1": (partial(model, "FrozenLake-v1"), UNIT, 0.05, 60),
    "FrozenLake8x8-v1": (partial(model, "FrozenLake8x8-v1"), UNIT, 0.05, 120),
    "CliffWalking-v1": (
        partial(model, "CliffWalking-v1", max_episode_steps=100),
        {"reward_range": (-100, -1)},
        1,
        10,
    ),
    "Taxi-v4": (partial(model, "Taxi-v4"), {"reward_range": (-10, 20)}, 1, 70),
}
TRAPS = {
    "RiverSwim of size 20": (partial(model, "hf/RiverSwim-v0", size=20), 1),
    "DeepSea of size 20": (partial(model, "hf/DeepSea-v0", size=20), 0.05),
}


def episodes_to_stay(make, declared, tolerance, budget):
    options = {"episodes": budget, "seeds": SEEDS, "tolerance": tolerance, "jobs": 2, **declared}
    return (
        compare({"task": lambda: undeclared(make())}, ["horizon-free"], **options)
        .ranking[0]
        .to_tolerance
    )


def still_short(make, declared, tolerance, episodes):
    def short(seed):
        mdp = make()
        agent = Agent(undeclared(mdp), seed=seed, **declared).learn(episodes=episodes)
        return solve(mdp).value - evaluate(mdp, agent.policy) > tolerance

    return sum(over_seeds(short, 100))


def lake_regret(declared):
    lake = {"task": lambda: undeclared(model("FrozenLake-v1"))}
    options = {"episodes": 3000, "seeds": SEEDS, "jobs": 2, **declared}
    return compare(lake, ["horizon-free"], **options).ranking[0].regret


def sepsis_value(seed):
    agent = Agent(SEPSIS, seed=seed).learn(episodes=30_000)
    return evaluate(with_horizon(sepsis(), agent.horizon), agent.policy)


def run():
    rows = []
    for name, (make, declared, tolerance, target) in TASKS.items():
        what, budget = (
            f"{name}, episodes to stay within {tolerance}",
            (3 if name == "Taxi-v4" else 10) * target,
        )
        rows.append(at_most(what, episodes_to_stay(make, declared, tolerance, budget), target))
        rows.append(
            at_most(
                "… with nothing declared",
                episodes_to_stay(make, {}, tolerance, budget),
                2.5 * target,
            )
        )
        what = f"… seeds of 100 still short after {20 * target:,} episodes"
        rows.append(at_most(what, still_short(make, declared, tolerance, 20 * target), 0))
    for name, (make, tolerance) in TRAPS.items():
        what = f"{name}, nothing declared: seeds of 100 still short by {tolerance} after 5,000 episodes"
        rows.append(at_most(what, still_short(make, {}, tolerance, 5000), 0))
    rows += [
        at_most("FrozenLake-v1, regret over 3,000 episodes", lake_regret(UNIT), 100),
        at_most("… with nothing declared", lake_regret({}), 100),
        at_least(
            "ICU-Sepsis with its mask: value after 30,000 episodes, worst of 4 seeds",
            min(over_seeds(sepsis_value, 4)),
            0.86,
        ),
    ]
    return table(rows)
