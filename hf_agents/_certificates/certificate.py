"""Combines the kinds of evidence into certificates."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hf_agents._certificates.checks import check_against_returns, checked_evidence, refutation
from hf_agents._certificates.evidence import Evidence
from hf_agents._certificates.induction import Bound, coarseness_for, interval
from hf_agents._certificates.returns import completed, mean_bounds
from hf_agents._certificates.shares import return_cost
from hf_agents._certificates.trials import trial_lower, trial_returns, trials_of
from hf_agents._core.display.text import rounded
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._core.trial import Return
from hf_agents._planning.estimates import with_reply
from hf_agents._planning.limits import return_limits
from hf_agents._planning.sets import empirical
from hf_envs._inputs import Range


@dataclass(frozen=True, repr=False)
class Certificate:
    """Bounds that hold with probability at least 1 - `delta`, at all times at once.

    From an `Agent`: lower ≤ the value of its policy ≤ the optimal value ≤ upper. From `SelfPlay`:
    lower ≤ what the maximiser guarantees ≤ the game's value ≤ what the minimiser concedes ≤ upper.
    From `certify`: the ends bound the given policy's value, or in a game its duality gap.

    If the data have shown an assumption to be false, `refuted` says how, and the bounds do not hold.
    """

    lower: float
    upper: float
    delta: float
    episodes: int
    refuted: str | None = None

    @property
    def gap(self) -> float:
        """`upper` less `lower`."""
        return self.upper - self.lower

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"Certificate({', '.join(shown)})"

    def _repr_html_(self) -> str:
        lower, upper, gap = map(rounded, (self.lower, self.upper, self.gap), (-1, 1, 1))
        claim = f"With probability at least {1 - self.delta:.10g}"
        if self.refuted:
            claim = f"<b>REFUTED.</b> {html.escape(self.refuted)} These bounds do not hold"
        return (
            f"<p>{claim}: at least <b>{lower}</b> and at most <b>{upper}</b>, a gap of {gap}, "
            f"after {self.episodes:,} episodes.</p>"
        )


class Certifier:
    """Bounds from a problem as it stands. It keeps its sweeps, for whoever weighs several policies."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.evidence = problem, checked_evidence(problem)
        self._bounds: dict[tuple[int, int], Bound] = {}

    def by_counts(self, strategies: Sequence[Strategy]) -> Range:
        """What the first strategy secures, and the most that the maximiser can get."""
        low, high = return_limits(self.problem)
        if self.evidence is not None:
            lower, upper = interval(self._bound(1, strategies[0]), self._bound(0, strategies[1]))
            low, high = max(low, lower), min(high, upper)
        return low, high

    def at_most(self, second: Strategy) -> float:
        """Roughly, and at the price of one sweep."""
        return self._bound(0, second).at()

    def _bound(self, side: int, against: Strategy) -> Bound:
        assert self.evidence is not None
        key = (
            side,
            id(against) if 1 - side in self.problem.sides else 0,
        )  # The bound keeps it alive.
        if key not in self._bounds:
            self._bounds[key] = Bound(self.problem, self.evidence.for_side(side), side, against)
        return self._bounds[key]

    def of_recommendation(self, strategies: Sequence[Strategy]) -> Certificate:
        problem = self.problem
        lower, upper = self.by_counts(strategies)
        trials = trials_of(problem, strategies[0])
        check_against_returns(
            problem, (lower, upper), [trial_returns(problem, t, 0) for t in trials]
        )
        lower = max([lower, *(trial_lower(problem, trial) for trial in trials)])
        return _certificate(problem, lower, upper)


def of_returns(problem: Problem, returns: Sequence[Return]) -> Certificate:
    return Certificate(*_by_returns(problem, returns), problem.declared.delta, len(returns))


def _by_returns(problem: Problem, returns: Sequence[Return]) -> Range:
    least, most = (completed(problem, returns, side) for side in (1, 0))
    return mean_bounds(
        least, most, return_limits(problem), return_cost(problem.declared.delta, problem.split)
    )


def of_policy(problem: Problem, strategy: Strategy, returns: Sequence[Return]) -> Certificate:
    """A given policy's value. Returns do better at short horizons, and counts at long ones."""
    sets = _evidence(problem).given
    lower, upper = interval(*(Bound(problem, sets, side, strategy, joint=True) for side in (1, 0)))
    least, most = _by_returns(problem, returns)
    return _certificate(problem, max(lower, least), min(upper, most))


def of_logged_policy(problem: Problem, strategy: Strategy) -> Certificate:
    """Only a policy that was fixed in advance has a share for the narrower balls."""
    played = sum(strategy.weights(problem.arena.joint, step) for step in strategy.starts)
    sets = _evidence(problem).given_on_log(int(np.count_nonzero(played * problem.counts.visits)))
    least, most = return_limits(problem)
    lower, upper = interval(*(Bound(problem, sets, side, strategy, joint=True) for side in (1, 0)))
    return _certificate(problem, max(lower, least), min(upper, most))


def of_duality_gap(problem: Problem, strategies: Sequence[Strategy]) -> Certificate:
    """It is at least what the best replies of the data are proved to gain."""
    evidence, seen = _evidence(problem), empirical(problem.counts)
    secured, conceded = interval(
        *(Bound(problem, evidence.given, 1 - s, strategies[s]) for s in (0, 1))
    )
    replies = [with_reply(problem, seen, strategies, side) for side in (0, 1)]
    coarseness = coarseness_for(conceded - secured, max(abs(secured), abs(conceded)))
    missed = sum(
        Bound(problem, evidence.whole, 1 - s, replies[s], joint=True).at(coarseness) for s in (0, 1)
    )
    return _certificate(problem, max(-missed, 0.0), conceded - secured)


def _evidence(problem: Problem) -> Evidence:
    evidence = checked_evidence(problem)
    assert evidence is not None
    return evidence


def _certificate(problem: Problem, lower: float, upper: float) -> Certificate:
    if lower > upper + 1e-7 * abs(upper) and not problem.overshoot:
        problem.overshoot = (
            f"The returns and the model disagree: one proves at least {lower:.4g}, and the other at "
            f"most {upper:.4g}. So the environment is not Markov, or a declaration is false. If "
            "outcomes depend on the step, pass step_dependent=True (--step-dependent)."
        )
    facts = problem.declared.delta, problem.experience.episodes, refutation(problem)
    return Certificate(min(lower, upper), max(lower, upper), *facts)
