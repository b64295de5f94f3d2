"""How delta is divided between the kinds of evidence: section 3 of docs/proof.md."""

import math
from typing import NamedTuple

from hf_agents._core.objectives import Objective

_LONG_HORIZON = 2000


class Split(NamedTuple):
    """The fraction of delta that each kind of bound may use. It is fixed before any sample is seen.

    An agent keeps its split for life, and saves it. Another would spend delta a second time.

    A "one-direction" bound covers only the mean of one fixed function of a pair's outcome, from one
    side. See _bounds/sets/direction.py.
    """

    sets: float = 0.0  # Confidence sets that contain each pair's whole distribution.
    support: float = 0.0  # Claims that all the outcomes of a pair have been seen.
    optimum: float = 0.0  # One-direction upper bounds, for an optimal action in each state.
    fixed: float = 0.0  # One-direction bounds from both sides, for a policy fixed in advance.
    rollouts: float = 0.0  # Monte Carlo evaluation of an agent's frozen policies.
    returns: float = 0.0  # Monte Carlo evaluation of one policy that was fixed in advance.
    held_out: float = 0.0  # One-direction lower bounds, for a policy chosen on a log's first part.
    behaviour: float = 0.0  # The returns of the behaviour policy.
    frequencies: float = 0.0  # How often the behaviour policy plays each pair.
    cost: float = 0.0  # The policy's cost: from its rollouts, or on a log from confidence sets.
    lagrangian: float = 0.0  # One-direction bounds on the optimum of r - λ·c, for a grid of λ.


# For agents.
MDP = Split(sets=0.2, support=0.02, optimum=0.48, rollouts=0.3)
LONG_MDP = Split(sets=0.6, support=0.02, optimum=0.13, rollouts=0.25)
CONSTRAINED = Split(sets=0.05, support=0.01, optimum=0.1, rollouts=0.14, cost=0.5, lagrangian=0.2)
GAME = Split(sets=0.98, support=0.02)
OFFLINE = Split(sets=0.28, support=0.04, held_out=0.53, behaviour=0.1, frequencies=0.05)
CONSTRAINED_OFFLINE = Split(sets=0.3, support=0.05, behaviour=0.1, frequencies=0.05, cost=0.5)

# For `certify`.
FIXED_POLICY = Split(sets=0.05, support=0.02, fixed=0.05, returns=0.88)
LONG_FIXED_POLICY = Split(sets=0.25, support=0.03, fixed=0.25, returns=0.47)
FIXED_GAME = Split(sets=0.57, support=0.03, fixed=0.4)
CHOSEN_OFFLINE = Split(sets=0.95, support=0.05)
FIXED_OFFLINE = Split(sets=0.03, support=0.02, fixed=0.95)
TWO_FIXED_OFFLINE = Split(sets=0.46, support=0.04, fixed=0.25)  # Each policy gets `fixed`.


def split_for(objective: Objective) -> Split:
    """The split of an online agent.

    One-direction bounds need a union bound over the steps, so they get less at long horizons.
    """
    if objective.is_game:
        return GAME
    if objective.has_cost_limit:
        return CONSTRAINED
    is_long = (objective.horizon or 0) > _LONG_HORIZON and not objective.step_dependent
    return LONG_MDP if is_long else MDP


def split_for_log(objective: Objective) -> Split:
    return CONSTRAINED_OFFLINE if objective.has_cost_limit else OFFLINE


def with_cost(split: Split) -> Split:
    """Give half of delta to the cost, and halve every other share."""
    return Split(*(share / 2 for share in split))._replace(cost=0.5)


def split_for_fixed_policy(objective: Objective) -> Split:
    """The split of `certify` in an environment. Returns prove more than counts if episodes are short."""
    if objective.is_game:
        return FIXED_GAME
    return LONG_FIXED_POLICY if (objective.horizon or math.inf) > _LONG_HORIZON else FIXED_POLICY
