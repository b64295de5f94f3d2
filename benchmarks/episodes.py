"""The episodes that the default learner needs, and its regret."""

from functools import partial

from benchmarks.common import UNIT, model, over_seeds, table, undeclared
from benchmarks.planning import SEPSIS
from benchmarks.solving import sepsis
from hf_agents import Agent, compare, evaluate, solve
from hf_envs._models import with_horizon

SEEDS = 21

# The model, what is declared, the tolerance, and the episodes of which the budgets are multiples.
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
    for name, (make, declared, tolerance, unit) in TASKS.items():
        what, budget = (
            f"{name}, episodes to stay within {tolerance}",
            (3 if name == "Taxi-v4" else 10) * unit,
        )
        rows.append((what, episodes_to_stay(make, declared, tolerance, budget)))
        rows.append(("… with nothing declared", episodes_to_stay(make, {}, tolerance, budget)))
        what = f"… seeds of 100 still short after {20 * unit:,} episodes"
        rows.append((what, still_short(make, declared, tolerance, 20 * unit)))
    for name, (make, tolerance) in TRAPS.items():
        what = f"{name}, nothing declared: seeds of 100 still short by {tolerance} after 5,000 episodes"
        rows.append((what, still_short(make, {}, tolerance, 5000)))
    rows += [
        ("FrozenLake-v1, regret over 3,000 episodes", lake_regret(UNIT)),
        ("… with nothing declared", lake_regret({})),
        (
            "ICU-Sepsis with its mask: value after 30,000 episodes, worst of 4 seeds",
            min(over_seeds(sepsis_value, 4)),
        ),
    ]
    return table(rows)
