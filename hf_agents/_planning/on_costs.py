"""Planning within a limit on cost, in the empirical model of a problem."""

from operator import attrgetter

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._planning.constrained import ConstrainedMDP, Point
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._policies.strategy import Strategy

# A pair with fewer than `_WELL_TRIED` samples is charged this much of one bad sample.
_PENALTY, _WELL_TRIED = 0.3, 100
_STATIONARY_LOSS = 0.03  # A share of what planning gains, which is given up to need no step.
_BISECTIONS = 14


def empirical_constrained(problem: Problem, costs: np.ndarray | None = None) -> ConstrainedMDP:
    """An untried pair is a self-loop with the worst reward and the worst cost.

    `costs` has each pair's mean cost, if that is not the one in the problem's own samples.
    """
    joint, visits = problem.data.costs.entries, problem.counts.visits
    model = EmpiricalModel.of(problem.counts).with_hidden_staying(problem.data.hidden)
    mdp, tried = model.with_untried_staying(-1).mdp(), np.maximum(visits, 1)
    if costs is None:
        costs = (
            np.bincount(joint["pair"], joint["count"] * joint["cost"][:, 1], len(visits)) / tried
        )
    lowest = min((problem.counts.reward_span or (0,))[0], 0)
    highest = max(problem.data.costs.span[1], 0)
    doubt = np.where(visits > 0, _PENALTY * np.maximum(1 / tried - 1 / _WELL_TRIED, 0), 1)
    rewards = mdp.rewards + doubt * (lowest - 1e-9 - mdp.rewards)
    return ConstrainedMDP(
        mdp._replace(rewards=rewards, gamma=problem.objective.gamma),
        costs + doubt * (highest - costs),
        problem.data.start_distribution(),
        problem.horizon,
    )


def price_of(problem: Problem) -> float:
    """The Lagrange multiplier at the limit. While no policy seems to keep that, the cost comes first."""
    if not problem.counts.visits.any():
        return 0.0
    model, limit = empirical_constrained(problem), problem.objective.cost_limit or 0
    if model.least_cost <= limit:
        return model.mixture(limit).price
    rewards, costs = (np.ptp(each) or 1.0 for each in (model.mdp.rewards, model.costs))
    return max(model.mixture(limit).price, 10 * rewards / costs)


def playable_optimum(model: ConstrainedMDP, limit: float) -> Point:
    """The best policy within the limit, or a stationary one if that is nearly as good."""
    best, limit = model.optimum(limit), max(limit, model.least_cost)
    if model.horizon is None or len(best.strategy.starts) == 1:
        return best
    others = model.point(Strategy.uniform(model.mdp.legal)), model.frontier[0]
    enough = best.value - _STATIONARY_LOSS * max(abs(best.value - each.value) for each in others)
    discounted = model.mdp._replace(gamma=model.mdp.gamma * (1 - 1 / model.horizon))
    found = [
        _stationary(model, guide, limit)
        for guide in (ConstrainedMDP(discounted, model.costs, model.initial, None), model)
    ]
    within = [
        each for each in found if each.cost <= limit + 1e-9 * abs(limit) and each.value >= enough
    ]
    return max(within, key=attrgetter("value"), default=best)


def _stationary(model: ConstrainedMDP, guide: ConstrainedMDP, limit: float) -> Point:
    """Of the stationary policies that have the occupancies of the guide's optima, the boldest."""

    def point(spent: float) -> Point:
        return model.point(guide.markov(guide.mixture(spent)))

    low, high = guide.least_cost, guide.frontier[-1].cost
    if (best := point(high)).cost <= limit:
        return best
    best = point(low)
    for _ in range(_BISECTIONS if best.cost <= limit else 0):
        if (middle := point((low + high) / 2)).cost <= limit:
            low, best = (low + high) / 2, middle
        else:
            high = (low + high) / 2
    return best
