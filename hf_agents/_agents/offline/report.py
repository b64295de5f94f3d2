"""What a log has shown: the policy's bounds, how it compares with the logger, and what data it lacks."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from hf_agents._agents.offline.opening import lack_of_start
from hf_agents._agents.offline.recommendation import estimated_values, start_chances
from hf_agents._agents.recommendation import Recommendation
from hf_agents._certificates.certificate import Certificate
from hf_agents._certificates.logger import logger_upper
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.limits import unseen_worth, value_cap, working_limits
from hf_agents._planning.sets import Sets, empirical

_NAMED = 5
_MOST_STEPS = 1000

VOIDS = (
    "The bounds are void if the logger saw more than the state, if rows were dropped because of "
    "their outcome, or if rows are duplicated."
)


def log_figures(
    problem: Problem, recommendation: Recommendation, certificate: Certificate | None
) -> dict[str, Any]:
    totals = problem.experience.logged.returns[:, 0]
    upper = logger_upper(problem) if certificate and len(totals) else None
    costliest = []
    with contextlib.suppress(ValueError):  # There is no reward range.
        if (evidence := recommendation.certifier.evidence) is not None:
            costliest = _costliest(problem, evidence.whole, recommendation.strategies[0])
    proved = (
        certificate and upper is not None and certificate.lower > upper and not certificate.refuted
    )
    return {
        "log_return": float(totals.mean()) if len(totals) else None,
        "log_upper": upper,
        "improvement_proved": bool(proved),
        "costliest": costliest,
    }


def log_lines(
    problem: Problem, figures: dict[str, Any], proof: list[str], upper: str
) -> Iterator[str]:
    """`proof` tells of the certificate, and `upper` is the logger's bound as it is to be shown."""
    logged = problem.experience.logged
    episodes = f"{figures['episodes']:,} episodes, " if figures["episodes"] else ""
    yield (
        f"The log has {episodes}{figures['timesteps']:,} rows, "
        f"{problem.num_states - len(logged.unknown):,} states and {problem.num_actions:,} actions."
    )
    if logged.guessed_horizon:
        yield f"The horizon is its longest episode: {problem.steps:,} steps. See --horizon, --gamma."
    yield from [lack] if (lack := lack_of_start(problem)) else proof
    if figures["log_return"] is not None:
        yield f"The log's own mean return is {figures['log_return']:z.4f}."
    if figures["log_upper"] is not None:
        verdict = "proved" if figures["improvement_proved"] else "not proved"
        yield f"An improvement on it is {verdict}: the logger was worth at most {upper}."
    if figures["costliest"]:
        yield "More data would help most here (state, action, rows, rough cost):"
    for each in figures["costliest"]:
        yield f"  {each['state']!r}, {each['action']!r}, {each['rows']:,}, {each['cost']:.2g}"
    if figures["gap"] is not None:
        yield f"The upper bound covers only the actions that the log names. {VOIDS}"


def _costliest(problem: Problem, sets: Sets, strategy: Strategy) -> list[dict[str, Any]]:
    """A pair costs what it adds to the bounds in one step, as often as the policy meets its state."""
    seen, legal, owners = empirical(problem.counts), problem.arena[0], problem.index.layout.owners()
    played, values = strategy.weights(legal), estimated_values(problem, seen, strategy)
    worse, better = (_advantages(problem, sets, values, side) for side in (1, 0))
    costs = _occupancy(problem, seen, played)[owners] * (played * worse + better)
    costs[np.isin(owners, problem.experience.logged.unknown)] = 0
    pairs = [
        pair for pair in np.argsort(-costs.round(9), kind="stable")[:_NAMED] if costs[pair] > 0
    ]
    states, actions = problem.index.observations(), problem.index.actions[0]
    if problem.objective.step_dependent:
        states = list(zip(states, problem.index.layers().tolist(), strict=True))
    return [
        {
            "state": states[owners[pair]],
            "action": actions.unrank(int(legal.actions[pair])),
            "rows": int(problem.counts.visits[pair]),
            "cost": float(costs[pair]),
        }
        for pair in pairs
    ]


def _advantages(problem: Problem, sets: Sets, values: np.ndarray, side: int) -> np.ndarray:
    """Roughly by how much each pair may beat the value of its state, as `side` sees it."""
    limits, sign, pairs = working_limits(problem, side), 1 - 2 * side, sets.owners()
    cap, size = value_cap(limits, problem.steps), len(sets.radii)
    worths = sign * (sets.rewards + limits.discount * np.append(values, 0)[sets.successors])
    means = np.bincount(pairs, sets.probabilities * worths, size)
    variances = np.bincount(pairs, sets.probabilities * (worths - means[pairs]) ** 2, size)
    unseen = sets.radii * ~sets.closed * np.maximum(unseen_worth(limits, cap) - means, 0)
    best = (means + np.sqrt(2 * sets.radii * variances) + unseen)[:-1]
    best = np.where(problem.counts.visits > 0, np.minimum(best, cap), cap)
    return np.maximum(best - sign * values[problem.index.layout.owners()], 0)


def _occupancy(problem: Problem, seen: Sets, played: np.ndarray) -> np.ndarray:
    size, pairs = problem.num_states, seen.owners()
    rows = np.flatnonzero(np.append(played, 0)[pairs])
    sources, chances = (
        problem.index.layout.owners()[pairs[rows]],
        played[pairs[rows]] * seen.probabilities[rows],
    )
    now, total = start_chances(problem), np.zeros(size)
    for _ in range(min(problem.horizon or 5 * problem.steps, _MOST_STEPS)):
        total += now
        now = (
            problem.objective.gamma
            * np.bincount(seen.successors[rows], chances * now[sources], size)[:size]
        )
    return total
