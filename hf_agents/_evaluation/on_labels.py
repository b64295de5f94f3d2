"""A given policy, as a strategy on the states and actions of a log, which are known by label."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._evaluation.black_boxes import NoActionError
from hf_agents._evaluation.reader import GivenPolicy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.relabelling import element_of
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_agents._sources.logs.policies import Chances
from hf_envs._labels import as_spelling
from hf_envs._spaces import Codec


def strategy_on_labels(policy: GivenPolicy, problem: Problem, actions: Codec) -> Strategy:
    """The policy as a strategy on the problem's states.

    The problem has the log's `actions` and one more, which is never tried and stands for all
    others.
    """
    index, by_step, starts = problem.index, problem.objective.step_dependent, np.zeros(1, np.int64)
    if isinstance(policy, PolicyTable) and not by_step:
        starts = policy.strategy.starts[policy.strategy.starts < (problem.horizon or np.inf)]
    states = index.observations()
    rank_of = cache(lambda action: actions.rank(action) if action in actions.space else -1)
    weights = np.zeros((len(starts), len(states), problem.num_actions))
    visits = np.bincount(problem.layout.owners(), problem.counts.visits)
    unanswered, unlogged = dict[Any, None](), dict[Any, None]()
    for run, state in np.ndindex(*weights.shape[:2]):
        step = int(index.layers()[state] if by_step else starts[run])
        chances = (
            _ask(policy, index.codecs[0], actions, states[state], step) if visits[state] else None
        )
        if chances is None:
            weights[run, state, -1] = 1
            unanswered |= {states[state]: None} if visits[state] else {}
        for action, chance in (chances or {}).items():
            weights[run, state, rank_of(action)] += chance
            unlogged |= {} if rank_of(action) >= 0 else {action: None}

    lacks = {"has no action in the states": unanswered, "plays the unlogged actions": unlogged}
    for lack, labels in lacks.items():
        if labels:
            warnings.warn(
                f"The policy {lack} {list(labels)!r:.200}, so each bound expects the worst there. Is "
                "it written with the log's labels?",
                stacklevel=4,
            )
    mixed = Strategy.mixed(weights.reshape(len(starts), -1), problem.arena[0])
    return mixed._replace(starts=starts[mixed.starts])


def _ask(
    policy: GivenPolicy, states: Codec, actions: Codec, label: Any, step: int
) -> Chances | None:
    """The policy's action probabilities in one state, or None if it has no answer."""
    if isinstance(policy, PolicyTable):
        return _ask_table(policy, getattr(states.space, "names", []), label, step)
    try:
        return policy.fixed_chances(label, actions)
    except NoActionError:
        return None


def _ask_table(table: PolicyTable, names: list[str], label: Any, step: int) -> Chances | None:
    observations, _, actions = table.spaces
    observation = element_of(observations, label, names)
    try:
        masked = (
            table.state(observation) == UNSEEN and (table.legal.widths < table.num_actions).any()
        )
        chances = table.probabilities(observation, step)
    except ValueError:  # Its row is blank.
        return None
    if masked:  # What it plays depends on a mask that the log does not have.
        return None
    return {as_spelling(actions.unrank(int(rank))): chances[rank] for rank in chances.nonzero()[0]}
