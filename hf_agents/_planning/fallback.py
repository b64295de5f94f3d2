"""Which actions have done best overall, for a policy to fall back on in a state that it never saw."""

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._data.signals import lagrangian
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.on_costs import price_of

_LOOKAHEAD = 20  # Steps.
_OFTEN_LEGAL = 0.25  # A share of the states that offer the commonest action.


def action_preference(problem: Problem) -> np.ndarray:
    """A rank for each action, higher for a better one, by its mean advantage where it was tried.

    An advantage is a Q-value less its state's mean. That mean counts the mean over all pairs as one
    more action, so a state in which only one action was tried still tells something of it. An
    action that is seldom legal ranks below the others, since `predict` may not be shown a mask.
    """
    visits, owners = problem.counts.visits, problem.layout.owners()
    if not (tried := np.flatnonzero(visits)).size:
        return np.zeros(problem.num_actions)
    if problem.objective.has_cost_limit:
        problem = lagrangian(problem, price_of(problem))
    mdp, owners = EmpiricalModel.of(problem.counts).mdp(), owners[tried]
    moves, rewards = mdp.moves[tried][:, :-1], mdp.rewards[tried]
    states, firsts = np.unique(owners, return_index=True)
    values = np.zeros(problem.num_states)
    for _ in range(min(problem.horizon or _LOOKAHEAD, _LOOKAHEAD)):
        q = rewards + problem.objective.gamma * (moves @ values)
        best = np.maximum.reduceat(q, firsts)
        values[:], values[states] = best.mean(), best
    means = (np.bincount(owners, q) + q.mean()) / (np.bincount(owners) + 1)
    actions = problem.arena.joint.actions[tried]
    sizes = np.bincount(actions, minlength=problem.num_actions)
    advantages = np.bincount(actions, q - means[owners], len(sizes)) / np.maximum(sizes, 1)
    offered = np.bincount(problem.arena.joint.actions, minlength=len(sizes))
    merits = np.c_[sizes > 0, offered >= _OFTEN_LEGAL * offered.max(), advantages]
    return np.unique(merits, axis=0, return_inverse=True)[1].astype(float)
