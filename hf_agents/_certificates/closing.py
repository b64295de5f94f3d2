"""What follows from `deterministic_steps` and `min_probability`: pairs with no outcome left to see."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, xlog1py

from hf_agents._certificates.shares import closing_costs, rarity_alarm_costs
from hf_agents._core.compiled import ULP
from hf_agents._core.problem import Problem
from hf_agents._planning.limits import Limits, value_cap
from hf_agents._planning.sets import Sets
from hf_agents._planning.timing import timing_of

_FLOAT32 = 2.0**-23  # Vector environments round rewards, which makes no second outcome.
_TOLERANCE = 1e-9  # In floating point, 1/(1/93) is below 93.


class Closure(NamedTuple):
    """For each pair, and then the start."""

    outcomes: np.ndarray  # How many distinct ones it has shown, at least.
    closed: np.ndarray  # Whether it has no others.
    pinned: np.ndarray  # Whether they are so many that each must have the least chance.


def closure(problem: Problem) -> Closure:
    entries, size = problem.counts.entries, problem.num_pairs + 1
    pairs, several = entries["pair"] % size, has_several_rewards(entries)  # START becomes the last.
    hidden = np.isin(entries["successor"], problem.experience.logged.unknown)  # By a log.
    outcomes, samples = (
        np.bincount(pairs, (1 + several) * ~hidden, size),
        np.bincount(pairs, entries["count"], size),
    )
    p = least_chances(problem)
    with np.errstate(divide="ignore", invalid="ignore"):
        exhausted = samples * np.log1p(-p) - np.log(p) <= -closing_costs(problem)
    closed = (outcomes > 0) & (exhausted | ((outcomes + 1) * p > 1 + _TOLERANCE))
    pinned = (np.abs(outcomes * p - 1) <= 4 * ULP) & (np.bincount(pairs, several, size) == 0)
    in_full = np.bincount(pairs, hidden, size) == 0
    return Closure(outcomes, closed & in_full, pinned & in_full)


def reward_rounding(problem: Problem) -> float:
    """The most that an environment's rounding to float32 can have moved an exact backup's total."""
    declared, entries = problem.declared, problem.counts.entries
    if not (declared.deterministic_steps or declared.min_probability):
        return 0.0
    rewards = entries["reward"]
    # A number that was rounded fits float32, and unlike 1 or 0.25 needs nearly all its digits.
    rounded = (rewards == rewards.astype(np.float32)) & (np.frexp(rewards)[0] * 2**16 % 1 != 0)
    size = float(np.abs(rewards[rounded]).max(initial=0))
    return _FLOAT32 / 2 * value_cap(Limits(size).timed(timing_of(problem)), problem.steps)


def least_chances(problem: Problem) -> np.ndarray:
    """The least chance of an outcome, as declared: for each pair, and then the start."""
    p = np.full(problem.num_pairs + 1, problem.declared.min_probability or 0.0)
    p[:-1] = 1 if problem.declared.deterministic_steps else p[:-1]
    return p


def has_several_rewards(entries: np.ndarray) -> np.ndarray:
    return (
        entries["scatter"] > np.minimum(entries["count"], 1e6) * (_FLOAT32 * entries["reward"]) ** 2
    )


def closed_sets(problem: Problem, sets: Sets, known: Closure) -> Sets:
    """`sets`, with the closed balls marked, and the pinned pairs exact."""
    entries, sizes = problem.counts.entries, (problem.num_states, problem.num_pairs)
    sets = sets._replace(closed=known.closed)
    if not known.pinned.any():
        return sets
    even = Sets.of(
        entries["pair"], entries["successor"], np.ones(len(entries)), entries["reward"], sizes
    )
    return sets.replaced(known.pinned, even.with_balls(np.zeros(problem.num_pairs)))


def require_possible(problem: Problem) -> None:
    """Raise if a pair has too many outcomes, or one that is proved rarer than was declared."""
    declared, entries, p = problem.declared, problem.counts.entries, least_chances(problem)
    if not p.any():
        return
    outcomes = closure(problem).outcomes
    for pair in np.flatnonzero(outcomes * p > 1 + _TOLERANCE)[:1]:
        by_flag = declared.deterministic_steps and pair < problem.num_pairs
        raise _contradiction(
            problem, pair, by_flag, f"has had {outcomes[pair]:.0f} different outcomes"
        )

    # Chernoff's bound, summed over a pair's 1/p outcomes and over its number of samples.
    pairs = entries["pair"] % len(p)
    n, least = np.bincount(pairs, entries["count"])[pairs], np.clip(p[pairs], 1e-300, 1 - ULP)
    seen = np.minimum(entries["count"] / n, least)
    evidence = n * (rel_entr(seen, least) + xlog1py(1 - seen, (least - seen) / (1 - least)))
    alarms = rarity_alarm_costs(problem)[pairs] + np.log(n * (n + 1)) - np.log(least)
    hiding = pairs[np.isin(entries["successor"], problem.experience.logged.unknown)]
    for row in np.flatnonzero((evidence > alarms) & ~np.isin(pairs, hiding))[:1]:
        fact = f"had one outcome only {entries['count'][row]:,} times in {n[row]:,.0f}"
        raise _contradiction(problem, pairs[row], False, fact)


def _contradiction(problem: Problem, pair: int, by_flag: bool, fact: str) -> ValueError:
    subject = "the start of an episode"
    if pair < problem.num_pairs:
        subject = "the observation {!r} with the action {!r}".format(
            *problem.index.pair_names()[pair]
        )
    claim = (
        "deterministic_steps=True"
        if by_flag
        else f"min_probability={problem.declared.min_probability:g}"
    )
    cure = "Set it to False" if by_flag else "Lower it, or set it to None"
    return ValueError(
        f"The data contradict {claim}: {subject} {fact}. An outcome is a successor with its reward. "
        f"{cure}; setting it on the agent keeps the data."
    )
