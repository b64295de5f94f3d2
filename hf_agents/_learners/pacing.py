"""How long model-based learners follow a plan, how far ahead they explore, and how boldly."""

import math

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.tuning import TUNING
from hf_agents._planning.robust.limits import Limits, working_limits
from hf_agents._planning.robust.sweep import COARSENESS
from hf_agents._policies.strategy import Strategy


def patience(problem: Problem, now: Moment) -> int:
    """The steps that a plan must last so that planning does not dwarf playing."""
    share = min(problem.num_pairs / TUNING.costly_pairs, 1) / 10
    return int(max((problem.num_pairs / TUNING.free_pairs) ** 2, now.timesteps * share))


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
    sure = problem.declared.deterministic_steps or (problem.declared.min_probability or 0) >= 0.5
    least = 1 if sure or now.epsilon is None else TUNING.proof_visits
    visits = np.maximum(visits, least).astype(np.int64)
    if problem.steps > TUNING.short_horizon:
        visits = np.maximum(visits, int(usual_wait(problem)))  # Sooner, it has probably only idled.
    policy = problem.policy(joint)
    return Plan(policy, visits, episodes=episodes, patience=patience(problem, now), cutoff=cutoff)


def exploring_coarseness(problem: Problem, now: Moment) -> float:
    """Where plans are costly, they need be no finer than the estimates that they rest on."""
    coarseness = TUNING.coarser * COARSENESS
    if problem.num_pairs < TUNING.rough_pairs:
        return coarseness
    return max(coarseness, TUNING.roughness / (10 + now.timesteps / problem.num_pairs) ** 0.25)


def exploring_horizon(problem: Problem, now: Moment) -> int:
    """The horizon, or less if a whole episode would mostly repeat what is known.

    Under a time limit of a million steps, an optimist walks any safe loop to the end, in case it
    hides a one-in-a-million exit. So explore for a number of moves that grows with experience.
    Moves are longer where some pair idles for long.
    """
    if problem.steps <= TUNING.short_horizon or len(waits := _waits(problem)) == 0:
        return problem.steps
    moves = np.dot(TUNING.moves, (1, problem.num_states, math.sqrt(now.episodes)))
    return min(problem.steps, int(moves * max(1, waits.max() / 3)))


def usual_wait(problem: Problem) -> float:
    return float(np.median(waits)) if len(waits := _waits(problem)) else 1.0


def _waits(problem: Problem) -> np.ndarray:
    """The mean steps until the state changes or a reward comes, for the pairs where either has."""
    entries = problem.counts.entries[problem.counts.entries["pair"] != START]
    owners = problem.layout.owners()[entries["pair"]]
    moving = entries[(entries["successor"] != owners) | (entries["cell"] != 0)]
    moves = np.bincount(moving["pair"], moving["count"], len(problem.counts.visits))
    return problem.counts.visits[moves > 0] / moves[moves > 0]


def optimistic_limits(problem: Problem, side: int, episodes: int) -> Limits:
    """What an explorer that owes no proof takes an unseen outcome to be worth.

    No more than the best value. And while rewards have come only with the end of an episode, about
    one reward, though that grows so that nothing stays hidden for ever.
    """
    limits, entries = working_limits(problem, side), problem.counts.entries
    optimism = limits.value
    if not ((entries["cell"] != 0) & (entries["successor"] != END)).any():
        doubt = math.sqrt(episodes / (TUNING.doubt_episodes * max(problem.num_pairs, 1)))
        optimism = min(optimism, max(limits.reward, 0) * (1 + doubt))
    return limits._replace(unseen=optimism)
