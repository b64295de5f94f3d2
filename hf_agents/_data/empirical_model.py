"""The maximum-likelihood model of the counts, as a `TabularMDP` or a `TabularGame`."""

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_envs._models import TabularGame, TabularMDP
from hf_envs._outcomes import Outcomes
from hf_envs._table import ModelTable


def empirical_model(problem: Problem, untried: float) -> TabularMDP | TabularGame:
    """The model shares no array with the counts. An untried pair is a self-loop that pays `untried`."""
    size, arena, visits = problem.num_states, problem.arena, problem.counts.visits
    if size == 0:
        raise ValueError("No state has been seen yet, so there is no model. Ask for it in plan().")
    entries, owners = problem.counts.entries, arena.joint.owners()
    starts, seen = entries[entries["pair"] == START], entries[entries["pair"] != START]
    numbers, ended = owners * problem.num_actions + arena.joint.actions, seen["successor"] == END
    outcomes = Outcomes.of(
        numbers[seen["pair"]],
        seen["count"] / visits[seen["pair"]],
        np.where(ended, owners[seen["pair"]], seen["successor"]),
        seen["reward"],
        ended,
    ).joined(Outcomes.of(numbers[visits == 0], 1, owners[visits == 0], untried))

    actions = tuple(problem.action_shape[side] for side in problem.sides)
    masks = tuple(np.zeros((size, width), bool) for width in actions)
    for mask, legal in zip(masks, arena, strict=False):
        mask[legal.owners(), legal.actions] = True
    initial = np.bincount(starts["successor"], starts["count"], size)
    return (TabularGame if problem.kind == "game" else TabularMDP)(
        ModelTable(outcomes, size, actions, legal=masks),
        None,
        problem.horizon,
        gamma=problem.objective.gamma,
        initial=initial / initial.sum() if len(starts) else 0,
    )
