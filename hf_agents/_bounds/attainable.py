"""Whether any number of samples could close the gap of a total. These are findings, not bounds."""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._bounds.induction import Bound
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import highest_value, value_limits
from hf_agents._planning.robust.sets import ConfidenceSets, ending_untried
from hf_agents._policies.strategy import Strategy

_EVIDENCE = 50_000  # The steps after which a loop that was never left is taken to be closed.
_SUPPORT = "min_probability (--min-probability), the least chance of an outcome or of a start"


def missing_declaration(problem: Problem) -> str | None:
    """Which end of the certificate can never be finite as declared, and what would give it."""
    declared = problem.declared
    if not problem.objective.total or declared.min_probability:
        return None
    if problem.kind == "game":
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


def open_loop(
    problem: Problem,
    strategies: Sequence[Strategy],
    epsilon: float,
    given: bool = False,
    evidence: int = _EVIDENCE,
) -> str | None:
    """Why the gap would exceed `epsilon` even if the empirical model were known to be exact.

    With `given`, the gap is that of the first strategy's own value.
    """
    declared = problem.declared
    if not problem.objective.total or problem.data.timesteps < evidence:
        return None
    known = bool(declared.min_probability or declared.deterministic_steps)
    ends = []
    for side in (0, 1):
        sets = _without_untried(problem, side)
        sets = sets._replace(known_support=np.full(len(sets.radii), known))
        ends.append(Bound(problem, sets, side, strategies[0 if given else 1 - side], given).at())
    low, high = value_limits(problem)
    if min(ends[0], high) - max(-ends[1], low) <= epsilon:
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
    return ending_untried(problem.counts, (2 * side - 1) * loss).with_balls(
        np.full(problem.num_pairs, 1e-18)
    )
