"""Bounds on the value of every state at a step: section 12 of docs/proof.md.

They come from the certificate's own backward induction, stopped at that step, so they need no
further share of delta. Only the *cap*, the prior upper limit on values, differs: `value_range` is
declared for states at steps where they can occur, and for no others.
"""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._bounds.induction import bounding_sweep
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import EmpiricalModel, earliest_steps
from hf_agents._planning.graph import states_after
from hf_agents._planning.robust.limits import Timing, timing_of, value_cap, working_limits
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range


def state_bounds(
    problem: Problem,
    evidence: Evidence,
    strategies: Sequence[Strategy],
    step: int,
    coarseness: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each state, bound what the first strategy guarantees and what the second concedes.

    If states include their step, or the horizon is infinite, pass `step=0`, which serves for all.
    """
    timing, offsets = timing_from(problem, step), _offsets(problem, step)
    bounds = []
    for side in (1, 0):
        limits, opponent = working_limits(problem, side), strategies[1 - side].after(step)
        by_rewards = _by_rewards(problem, side, timing)
        caps = np.minimum(_caps(problem, side, offsets), by_rewards)
        most = caps.copy()
        for cap in np.unique(caps):
            capped = limits._replace(value=float(cap) if cap < by_rewards else math.inf)
            sets = evidence.for_side(side)
            planned = bounding_sweep(
                problem, sets, problem.arena, timing, capped, side, opponent, coarseness
            )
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
    """Bounds for an observation never acted in. They include 0, since it may be terminal."""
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
    """For each state, an upper limit on any policy's value there and in all states that can follow."""
    own, other = working_limits(problem, side), working_limits(problem, 1 - side)
    caps, early, late = np.full(len(offsets), math.inf), offsets > 0, offsets < 0
    caps[offsets == 0] = own.value
    caps[early] = max(own.value, 0) + _rounded_up(offsets[early]) * max(own.reward, 0)
    caps[late] = own.value + _rounded_up(-offsets[late]) * max(other.reward, 0)
    return caps


def _rounded_up(steps: np.ndarray) -> np.ndarray:
    """Round up to powers of two, since each distinct cap takes a sweep."""
    return np.exp2(np.ceil(np.log2(steps)))


def _offsets(problem: Problem, step: int) -> np.ndarray:
    """For each state, the step at which it is known to be reachable, minus `step`.

    That is 0 if it can occur at `step` itself, and NaN if no path to it has been seen.
    """
    if all(math.isinf(working_limits(problem, side).value) for side in (0, 1)):
        return np.full(problem.num_states, np.nan)
    depths = earliest_steps(problem)
    depths[np.isinf(depths)] = np.nan
    if problem.objective.has_stationary_values:
        return 0 * depths
    return np.where(
        states_after(EmpiricalModel.of(problem.counts).graph(), depths == 0, step), 0, depths - step
    )
