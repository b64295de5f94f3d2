"""What keeps any number of samples from closing the gap of a total. These are findings, not bounds."""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._bounds.induction import Bound
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.robust.limits import highest_value, value_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy

_LEAST_STEPS = 50_000  # The steps after which a loop that was never left is taken to be closed.
_SUPPORT = "min_probability (--min-probability), the least chance of an outcome or of a start"


def missing_declaration(problem: Problem) -> str | None:
    """Which end of the certificate can never be finite as declared, and what would give it."""
    declared = problem.declared
    if not problem.objective.is_total or declared.min_probability:
        return None
    if problem.is_game:
        if math.isinf(highest_value(problem, 0) + highest_value(problem, 1)):
            return (
                f"With no horizon, a strategy might let a game go on for ever. Declare {_SUPPORT}."
            )
    elif math.isinf(highest_value(problem, 0)):
        return (
            "With no horizon, nothing bounds the optimum from above. Declare value_range "
            f"(--value-range), or {_SUPPORT}."
        )
    elif math.isinf(value_limits(problem)[0]):
        return (
            "With no horizon and negative rewards, nothing shows that the policy ends, so there is no "
            f"lower bound. Declare return_range (--return-range), or {_SUPPORT}."
        )
    return None


def blocking_loop(
    problem: Problem,
    strategies: Sequence[Strategy],
    epsilon: float,
    of_own_value: bool = False,
    least_steps: int = _LEAST_STEPS,
) -> str | None:
    """Why the gap would exceed `epsilon` even if the empirical model were known to be exact.

    With `of_own_value`, the gap is that of the first strategy's own value.
    """
    declared = problem.declared
    if not problem.objective.is_total or problem.data.timesteps < least_steps:
        return None
    known = declared.has_few_outcomes
    highest = []
    for side in (0, 1):
        sets = _without_untried(problem, side)
        sets = sets._replace(known_support=np.full(len(sets.radii), known))
        highest.append(
            Bound(
                problem, sets, side, strategies[0 if of_own_value else 1 - side], of_own_value
            ).at()
        )
    low, high = value_limits(problem)
    if min(highest[0], high) - max(-highest[1], low) <= epsilon:
        return None
    if known:
        return (
            "With no horizon, play seems able to circle for ever in a loop whose rewards do not stop, "
            "and that keeps a bound from closing. Pass gamma (--gamma) or horizon (--horizon)."
        )
    return (
        "With no horizon, play seems able to stay for ever in a loop that pays nothing. An outcome of "
        "any tiny chance would be reached there in the end, so no number of samples closes the gap. "
        f"Declare {_SUPPORT}, or pass gamma or horizon."
    )


def _without_untried(problem: Problem, side: int) -> ConfidenceSets:
    """Tiny balls around the empirical model, in which an untried pair ends as badly as can be."""
    scale = max(map(abs, problem.counts.reward_span or (0,)))
    loss = min(highest_value(problem, 1 - side), scale * problem.steps)
    return (
        EmpiricalModel.of(problem.counts)
        .with_untried_ending((2 * side - 1) * loss)
        .sets()
        .with_balls(np.full(problem.num_pairs, 1e-18))
    )
