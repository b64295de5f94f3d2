"""The part of a report that says whether a policy keeps its limit on cost."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.candidates import completed_costs
from hf_agents._bounds.certificate import Certificate
from hf_agents._data.problem import Problem
from hf_agents._display.text import verdict_on_safety
from hf_agents._estimates.estimate import Estimate, estimate_figures
from hf_agents._planning.on_costs import empirical_constrained
from hf_agents._training.recommendation import Recommendation


def safety_figures(
    recommendation: Recommendation, certificate: Certificate | None, cost: Estimate | None
) -> dict[str, Any]:
    problem = recommendation.problem
    return {
        "cost_limit": problem.objective.cost_limit,
        "cost_upper": certificate and certificate.cost_upper,
        "safe": bool(certificate and certificate.safe),
        "needs_state": len(recommendation.strategies[0].starts) > 1,
        **estimate_figures("cost", cost),
    }


def safety_lines(
    recommendation: Recommendation, certificate: Certificate | None, cost: Estimate | None
) -> Iterator[str]:
    problem = recommendation.problem
    limit = problem.objective.cost_limit or 0
    if cost:
        yield f"Estimate: the policy's expected cost is {replace(cost, note='')}"
    if certificate and certificate.safe:
        yield verdict_on_safety(True, certificate.delta, certificate.cost_upper or 0, limit)
    elif _seems_hopeless(problem, cost):
        yield (
            f"NOT proved safe. No policy seems to keep the limit of {limit:g}, so this is the least "
            "costly one that was found."
        )
    else:
        yield f"NOT proved safe: its cost may be over the limit of {limit:g}. {_cure(problem)}"
    if len(recommendation.strategies[0].starts) > 1:
        yield (
            "The policy depends on the step, so you must pass back the state that predict returns."
        )


def _seems_hopeless(problem: Problem, cost: Estimate | None) -> bool:
    limit = problem.objective.cost_limit or 0
    if not problem.counts.visits.any() or (cost and cost.value <= limit):
        return False
    return empirical_constrained(problem).least_cost > limit


def _cure(problem: Problem) -> str:
    if problem.declared.cost_range is None:
        return "A proof needs cost_range (--cost-range)."
    if (problem.objective.cost_limit or 0) <= problem.declared.cost_range[0]:
        return (
            "No number of samples proves a limit at the low end of cost_range. Raise it a little."
        )
    if not problem.split.rollouts:
        return "A proof needs a longer log, or certify in the environment."
    played = [each for each in problem.data.rollouts if each.episodes]
    added = (np.mean(completed_costs(problem, each) - each.cost.totals) for each in played)
    if max(added, default=0) > 0.1 * abs(problem.objective.cost_limit or 0):
        return (
            "A truncated episode counts at its highest cost, so raise the environment's time limit."
        )
    return "A proof needs more episodes, in one call to learn."
