"""Heuristics of the model-based learners: when to replan, how far ahead, and how optimistically.

A *move* is a transition that changes the state or has a reward. Any other is called a self-loop.
"""

import math

import numpy as np

from hf_agents._bounds.reachability import earliest_steps
from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.tuning import TUNING
from hf_agents._planning.robust.limits import Limits, value_cap, working_limits
from hf_agents._planning.robust.sweep import COARSENESS
from hf_agents._policies.strategy import Strategy


def patience(problem: Problem, now: Moment) -> int:
    """The least number of steps that a plan should last, so that planning does not dominate the time."""
    share = min(problem.num_pairs / TUNING.expensive_pairs, 1) / 10
    return int(max((problem.num_pairs / TUNING.cheap_pairs) ** 2, now.timesteps * share))


def until_grown(
    problem: Problem,
    joint: Strategy,
    now: Moment,
    cutoff: int | None = None,
    episodes: int | None = None,
) -> Plan:
    """Follow `joint`, even mid-episode, until the pair about to be played has doubled its count."""
    counts = problem.counts.visits
    eagerness = np.clip(TUNING.eager_pairs / len(counts), 1, 4) if now.epsilon is None else 1
    visits = np.where(counts < TUNING.eager_visits, counts / eagerness, counts)
    few_outcomes = (
        problem.declared.deterministic_steps or (problem.declared.min_probability or 0) >= 0.5
    )
    least = 1 if few_outcomes or now.epsilon is None else TUNING.proof_visits
    visits = np.maximum(visits, least).astype(np.int64)
    if problem.steps > TUNING.short_horizon:
        # With fewer visits, a pair has probably had only self-loops.
        visits = np.maximum(visits, int(usual_wait(problem)))
    policy = problem.policy(joint)
    return Plan(policy, visits, episodes=episodes, patience=patience(problem, now), cutoff=cutoff)


def exploring_coarseness(problem: Problem, now: Moment) -> float:
    """How loose a sweep may be. On large tasks it need be no more accurate than the estimates are."""
    coarseness = TUNING.coarser * COARSENESS
    if problem.num_pairs < TUNING.rough_pairs:
        return coarseness
    return max(coarseness, TUNING.roughness / (10 + now.timesteps / problem.num_pairs) ** 0.25)


def exploring_horizon(problem: Problem, now: Moment) -> int:
    """The horizon, or less if a whole episode would mostly repeat what is known.

    Under a time limit of a million steps, an optimistic policy stays in any safe loop until the end,
    in case it hides a one-in-a-million exit. So explore for a number of moves that grows with
    experience. Each move is allowed more steps if some pair has long runs of self-loops.
    """
    if problem.steps <= TUNING.short_horizon or len(_waits(problem)) == 0:
        return problem.steps
    extent = problem.num_states
    if problem.objective.total:  # Every plan would pay for a horizon that no episode needs.
        depths = earliest_steps(problem)
        extent = int(depths[np.isfinite(depths)].max(initial=0))
    moves = np.dot(TUNING.moves, (1, extent, math.sqrt(now.episodes)))
    return min(problem.steps, int(moves * longest_wait(problem)))


def longest_wait(problem: Problem) -> float:
    """The steps to allow for each move, going by the pair that has the most self-loops."""
    return float(_waits(problem).max(initial=3)) / 3


def usual_wait(problem: Problem) -> float:
    """The median, over pairs, of the mean number of steps per move."""
    return float(np.median(waits)) if len(waits := _waits(problem)) else 1.0


def _waits(problem: Problem) -> np.ndarray:
    """The mean number of steps per move, for each pair that has moved."""
    entries = problem.counts.entries[problem.counts.entries["pair"] != START]
    owners = problem.layout.owners()[entries["pair"]]
    moving = entries[(entries["successor"] != owners) | (entries["cell"] != 0)]
    moves = np.bincount(moving["pair"], moving["count"], len(problem.counts.visits))
    return problem.counts.visits[moves > 0] / moves[moves > 0]


def optimistic_limits(problem: Problem, side: int, episodes: int) -> Limits:
    """Limits for exploring without a certificate, with a heuristic target for unseen outcomes.

    That target is at most the highest value. While rewards have come only on termination, it is
    about one reward. It then grows with the episodes, so that no larger return stays hidden for
    ever. The limit on values is dropped in two cases. Where steps cost and one prize is all that can
    be won, an episode would take the nearest known end under it, and explore little. Where it is over
    half of what the rewards imply, it hardly guides, and its kink would break up the sweep's blocks.
    """
    limits, entries = working_limits(problem, side), problem.counts.entries
    on_the_way = entries["reward"][(entries["cell"] != 0) & (entries["successor"] != END)]
    steps_cost = len(on_the_way) > 0 and ((1 - 2 * side) * on_the_way < 0).all()
    uncapped = limits._replace(value=math.inf)
    one_prize = steps_cost and 0 < limits.value <= limits.reward
    loose = limits.value > max(limits.reward, value_cap(uncapped, problem.steps) / 2) > 0
    if one_prize or (loose and not problem.objective.infinite):
        limits = uncapped
    optimism = limits.value
    if not len(on_the_way):
        growth = math.sqrt(episodes / (TUNING.optimism_episodes * max(problem.num_pairs, 1)))
        optimism = min(optimism, max(limits.reward, 0) * (1 + growth))
    return limits._replace(unseen=optimism)
