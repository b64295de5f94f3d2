"""Heuristics of the model-based learners: when to replan, how far ahead, and how optimistically.

Their constants were tuned, and no certificate depends on them. A *move* is a transition that changes
the state or has a reward. Any other is called a self-loop.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Moment, Plan
from hf_agents._planning.empirical import earliest_steps
from hf_agents._planning.robust.limits import Limits, value_cap, working_limits
from hf_agents._planning.robust.sweep import COARSENESS
from hf_agents._policies.strategy import Strategy


class Weights(NamedTuple):
    """The weights of the three terms of the bonus that horizon_free.py describes."""

    variance: float
    near: float
    far: float


class Tuning(NamedTuple):
    bonus: Weights = Weights(0.25, 2, 0.25)
    game_bonus: Weights = Weights(3, 1.5, 0.3)  # Larger, since regret does not matter in self-play.
    penalty: Weights = Weights(0.02, 0.15, 0)  # A bonus that is subtracted when recommending.
    game_penalty: Weights = Weights(0.5, 0.6, 0.03)
    earnings: float = 3  # An undiscovered state may be worth this many times what an episode earns.
    retry: float = 1.7  # An extra weight, for a pair with fewer visits than its quota.
    # All pairs' quotas together grow by up to this many visits an episode, not counting self-loops.
    retry_rate: float = 2
    recheck: float = 2  # An extra weight, for a pair that has had `settling` moves and lags behind.
    settling: float = 4
    recheck_rate: float = 0.25  # The visits that all pairs together are due for each reward earned.
    # A bonus is dropped if a whole episode of it is below this share of Q.
    negligible: float = 0.03
    stochastic_weight: float = 10  # If one pair in this many has proved stochastic, any may be.
    coarser: float = 3  # Sweeps for exploring may be this much coarser than those for certifying.
    # From `rough_pairs` pairs on, their coarseness is at least `roughness` divided by about the
    # fourth root of the mean number of samples per pair.
    rough_pairs: int = 1000
    roughness: float = 0.55
    cheap_pairs: int = 1200  # Below about this many pairs, planning takes next to no time.
    expensive_pairs: int = 20_000  # From this many on, a plan lasts a tenth of all steps so far.
    # Tasks with fewer than `eager_pairs` pairs replan up to four times while a count doubles, until
    # the pair has `eager_visits` samples.
    eager_pairs: int = 200
    eager_visits: int = 500
    proof_visits: int = 8  # Fewer new samples of a pair hardly narrow its confidence set.
    short_horizon: int = 1000  # An episode of up to this many steps is always played in full.
    # Longer episodes are cut after a + b·states + c·√episodes steps, not counting self-loops.
    moves: tuple[int, int, int] = 100, 10, 5
    # After this many episodes per pair, an unseen outcome's target has grown by one reward.
    optimism_episodes: int = 100


TUNING = Tuning()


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
    if problem.objective.is_total:  # Every plan would pay for a horizon that no episode needs.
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
    ever. So does an undeclared limit on rewards while some pair is untried, or a policy that earns the
    most seen at every step would never look further.

    The limit on values is dropped in two cases. Where steps cost and one prize is all that can be
    won, an episode would take the nearest known end under it, and explore little. Where it is over
    half of what the rewards imply, it hardly guides, and its kink would break up the sweep's blocks.
    """
    limits, entries = working_limits(problem, side), problem.counts.entries
    on_the_way = entries["reward"][(entries["cell"] != 0) & (entries["successor"] != END)]
    steps_cost = len(on_the_way) > 0 and ((1 - 2 * side) * on_the_way < 0).all()
    growth = math.sqrt(episodes / (TUNING.optimism_episodes * max(problem.num_pairs, 1)))
    may_pay_more = problem.declared.reward_range is None and not problem.counts.visits.all()
    if may_pay_more and len(on_the_way) and not problem.is_game:
        limits = limits._replace(reward=limits.reward * (1 + growth))
    uncapped = limits._replace(value=math.inf)
    one_prize = steps_cost and 0 < limits.value <= limits.reward
    loose = limits.value > max(limits.reward, value_cap(uncapped, problem.steps) / 2) > 0
    if one_prize or (loose and not problem.objective.is_infinite):
        limits = uncapped
    optimism = limits.value
    if not len(on_the_way):
        optimism = min(optimism, max(limits.reward, 0) * (1 + growth))
    return limits._replace(unseen=optimism)
