"""From a strategy on states that include their step to a policy on plain observations."""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import ActionSets
from hf_agents._data.dataset import PLACEHOLDER
from hf_agents._data.problem import Problem
from hf_agents._policies.policy_table import Binding, PolicyTable
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_envs._spaces import Key


def plain_table(
    problem: Problem, strategy: Strategy, side: int, view: int, has_rollouts: bool
) -> PolicyTable:
    """A policy table with a row for each step and observation.

    The legal actions may change with the step, so each observation lists every action. At a step
    where an observation was never seen, all its weights are 0, so the mask decides.

    When the caller gives no step, an observation is played as at step 0 if it has ever started an
    episode, or if the policy `has_rollouts`. Otherwise it is played as at the step where it was
    visited most.
    """
    index, steps, size = problem.index, problem.steps, problem.action_shape[side]
    codec, numbers = index.codecs[view], dict[Key, int]()
    states = np.array(list(index.tables[view].values()), np.int64)
    owners = np.array(
        [
            numbers.setdefault(index.split(codec, key)[0], len(numbers))
            for key in index.tables[view]
        ],
        np.int64,
    )
    unseen = UNSEEN if problem.data.declared_space else PLACEHOLDER
    layers, rows = index.layers()[states], np.full((steps, len(numbers)), unseen)
    rows[layers, owners] = states
    table = problem.table(strategy, side)
    _, choices, mixtures = table.on(ActionSets.full(rows.size, size), rows.ravel())
    choices = np.where(rows == UNSEEN, ~len(mixtures), choices.reshape(rows.shape)).astype(np.int32)

    visits = np.bincount(index.layout.owners(), problem.counts.visits, problem.num_states)
    frequency = np.full(rows.shape, -1.0)
    frequency[layers, owners] = np.where(layers == 0, np.inf, visits[states])
    return replace(
        table,
        strategy=Strategy(np.arange(steps), choices, np.append(mixtures, np.zeros(size))),
        legal=ActionSets.full(len(numbers), size),
        stationary=choices[0]
        if has_rollouts
        else choices[frequency.argmax(axis=0), np.arange(len(numbers))],
        binding=Binding(codec, numbers, index.actions[side]),
    )
