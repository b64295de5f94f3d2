"""What missing data do to an estimate from counts: they widen its interval, or leave none to give."""

import math

import numpy as np

from hf_agents._estimates.policy_evaluation import PolicyEvaluation
from hf_agents._estimates.result import Estimate, NoEstimateError, around
from hf_agents._planning.robust.limits import value_limits
from hf_envs._labels import as_spelling

_LITTLE = (
    0.05  # Up to this share of the episodes, the values that were seen bound the missing ones.
)
_NEGLIGIBLE = 0.005
_MOST_NAMED = 3
_TOO_FINE = 0.2  # The share of the rows whose state is unique, from which new states are the rule.
_CURE = (
    "Or declare reward_range (--reward-range LOW HIGH), and any value_range, for an interval that "
    "allows for anything there."
)


def allowance_for_missing_data(evaluation: PolicyEvaluation, is_fitted: bool) -> Estimate:
    """An interval around 0, for what the steps without data could add to the policy's value.

    A policy that was fitted to the samples has no data in the states that they lack. Those are met
    about as often as the states that were seen only once (Good, 1953), which stand in for them.
    They are taken to be like the states that were seen, unless very many states are unique.
    """
    model, visits = evaluation.model, evaluation.model.state_visits
    singletons = np.count_nonzero(visits == 1) / visits.sum()
    is_too_fine, has_rare_states = singletons > _TOO_FINE, singletons > _NEGLIGIBLE
    doubted = (visits == 1) & (is_fitted and has_rare_states)
    missing = evaluation.missing_data(doubted)
    share, (below, above) = missing.met.sum(), missing.seen
    if (share if is_too_fine else missing.met[~doubted].sum()) > _LITTLE:
        limits = np.subtract(value_limits(model.problem), evaluation.value)
        below, above = np.clip(missing.declared, *limits)
    if not math.isfinite(above - below):
        cause = (
            _too_fine(evaluation) if is_too_fine else _lacking(evaluation, missing.met * ~doubted)
        )
        raise NoEstimateError(
            f"There is no estimate, since {share:.0%} of the policy's episodes meet a step with no "
            f"data. {cause} {_CURE}"
        )
    note = f"There are no data for some step of {share:.1%} of the episodes, which widens the interval."
    return around(0, max(-below, 0), max(above, 0), [note] if share > _NEGLIGIBLE else [])


def _too_fine(evaluation: PolicyEvaluation) -> str:
    """Name the columns of the state that have the most values."""
    model, index = evaluation.model, evaluation.model.problem.index
    names = getattr(index.codecs[0].space, "names", None) or ["state"]
    labels = [as_spelling(each) for each in index.observations() if each is not None]
    columns = zip(*labels, strict=True) if names[1:] else [labels]
    sizes = {name: len(set(map(repr, cells))) for name, cells in zip(names, columns, strict=True)}
    finest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_NAMED]
    return (
        f"Too many states are unique: {model.state_visits.sum():,.0f} rows have {len(labels):,} "
        f"states, and {', '.join(f'{name!r} has {sizes[name]:,} values' for name in finest)}. Put "
        "measurements in bins, and keep ids and times out of the state."
    )


def _lacking(evaluation: PolicyEvaluation, met: np.ndarray) -> str:
    """Name the states and actions that most often lack data."""
    model, problem = evaluation.model, evaluation.model.problem
    labels, legal, named = problem.index.observations(), problem.arena[0], []
    met = np.where(met > _NEGLIGIBLE * met.max(), met, 0)
    played = sum(evaluation.joint.weights(legal, step) for step in evaluation.joint.starts)
    untried = (played > 0) & (problem.counts.visits == 0)
    for state in np.argsort(-met[:-1], kind="stable")[
        : min(np.count_nonzero(met[:-1]), _MOST_NAMED)
    ]:
        own = slice(legal.first[state], legal.first[state + 1])
        actions = [
            problem.index.actions[0].unrank(int(a)) for a in legal.actions[own][untried[own]]
        ]
        if actions and actions[0] is not None:
            named.append(f"the action {actions[0]!r} in the state {labels[state]!r}")
        else:
            named.append(f"the policy's action in the state {labels[state]!r}")
    if met[-1] > 0:
        never_left = np.setdiff1d(np.flatnonzero(model.state_visits[:-1] == 0), problem.data.hidden)
        examples = [labels[state] for state in never_left[:_MOST_NAMED]]
        named.append(f"what follows the states {examples!r}" if examples else "what follows a cut")
    return f"The data lack {'; '.join(named):.600}. Log more episodes that play there."
