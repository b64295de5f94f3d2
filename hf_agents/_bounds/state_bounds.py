"""Bounds on the value of every state at a step: section 12 of docs/certificate.md.

They are the certificate's own induction, stopped at that step, so they spend no delta. Only the cap
differs: `value_range` is declared for states at steps where they can occur, and for no others.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._planning.exact.reach import states_after
from hf_agents._planning.robust.limits import value_cap, working_limits
from hf_agents._planning.robust.sweep import sweep
from hf_agents._planning.robust.timing import Timing, timing_of
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range


def state_bounds(
    problem: Problem,
    evidence: Evidence,
    strategies: Sequence[Strategy],
    step: int,
    coarseness: float,
) -> tuple[np.ndarray, np.ndarray]:
    """What the first strategy secures from each state, and the most that the maximiser can get.

    If states have their own steps, or the sum is infinite, `step` is 0 and serves for all.
    """
    timing, offsets = timing_from(problem, step), _offsets(problem, step)
    bounds = []
    for side in (1, 0):
        limits, held = working_limits(problem, side), strategies[1 - side].after(step)
        by_rewards = _by_rewards(problem, side, timing)
        caps = np.minimum(_caps(problem, side, offsets), by_rewards)
        most = caps.copy()
        for cap in np.unique(caps):
            capped = limits._replace(value=float(cap) if cap < by_rewards else math.inf)
            sets = evidence.for_side(side)
            planned = sweep(sets, problem.arena, timing, capped, side, held, coarseness)
            # `fmin` keeps the cap in place of a NaN.
            most[caps == cap] = np.fmin(planned.values[caps == cap] + planned.rounding, cap)
        bounds.append(most)
    lower, upper = 0.0 - bounds[0], bounds[1] + 0.0
    for state in np.flatnonzero(lower > upper)[:1]:
        raise ValueError(
            f"The data contradict the declared ranges: at {problem.index.observations()[state]!r} "
            f"the lower bound {lower[state]:.6g} exceeds the upper bound {upper[state]:.6g}. Widen "
            "value_range, or leave it out."
        )
    return lower, upper


def unseen_bounds(problem: Problem, step: int) -> Range:
    """For an observation that was never acted in. Episodes may end there, which is worth 0."""
    if problem.declared.reward_range is None:
        return -math.inf, math.inf
    low, high = (max(_by_rewards(problem, s, timing_from(problem, step)), 0.0) for s in (1, 0))
    return 0.0 - low, high


def timing_from(problem: Problem, step: int) -> Timing:
    timing = timing_of(problem)
    return timing if timing.infinite else timing._replace(steps=timing.steps - step)


def _by_rewards(problem: Problem, side: int, timing: Timing) -> float:
    return value_cap(working_limits(problem, side)._replace(value=math.inf), timing.steps)


def _caps(problem: Problem, side: int, offsets: np.ndarray) -> np.ndarray:
    """For each state, a bound on every policy's value there and wherever that can lead."""
    own, other = working_limits(problem, side), working_limits(problem, 1 - side)
    caps, early, late = np.full(len(offsets), math.inf), offsets > 0, offsets < 0
    caps[offsets == 0] = own.value
    caps[early] = max(own.value, 0) + _rounded_up(offsets[early]) * max(own.reward, 0)
    caps[late] = own.value + _rounded_up(-offsets[late]) * max(other.reward, 0)
    return caps


def _rounded_up(steps: np.ndarray) -> np.ndarray:
    """To powers of two, since each cap takes a sweep."""
    return np.exp2(np.ceil(np.log2(steps)))


def _offsets(problem: Problem, step: int) -> np.ndarray:
    """How long after `step` each state is known to be reachable: 0 if at `step`, NaN if never."""
    size, entries = problem.num_states, problem.counts.entries
    if problem.declared.value_range is None:
        return np.full(size, np.nan)
    starts = entries["successor"][entries["pair"] == START]
    if (given := problem.data.given_start) is not None:
        starts = np.flatnonzero(given)
    moves = entries[(entries["pair"] != START) & (entries["successor"] != END)]
    edges = problem.layout.owners()[moves["pair"]], moves["successor"]
    graph = sparse.csr_array(
        (np.ones(len(moves)), tuple(ends.astype(np.int32) for ends in edges)), (size, size)
    )
    depths = csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)
    depths[np.isinf(depths)] = np.nan
    if problem.objective.infinite or problem.objective.step_dependent:
        return 0 * depths
    return np.where(states_after(graph, depths == 0, step), 0, depths - step)
