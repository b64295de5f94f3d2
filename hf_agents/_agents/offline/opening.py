"""From a log and a user's arguments to a problem that has no environment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_agents._agents.recorder import Recorder
from hf_agents._core.compiled import padded
from hf_agents._core.experience import Experience
from hf_agents._core.logged import NAMELESS
from hf_agents._core.problem import Problem
from hf_agents._core.states import StateIndex
from hf_agents._core.terms import Declarations, Objective
from hf_agents._logs.intake import take_in
from hf_agents._logs.log import Log, log_content
from hf_agents._logs.numbering import key_of
from hf_envs._inputs import MAX_HORIZON, as_count, as_discount, as_flag, as_horizon
from hf_envs._labels import Labels
from hf_envs._spaces import Codec, describe_space


def log_problem(
    log: Log,
    terms: tuple[Any, Any, Any],
    declared: Declarations,
    split: str,
    max_states: Any,
    more_actions: Sequence[Any] = (),
) -> Problem:
    """It has no samples yet. The `terms` are the user's horizon, gamma and step_dependent."""
    (rows, initial), (horizon, gamma, step_dependent) = log_content(log), terms
    discount, timed = (
        as_discount(1 if gamma is None else gamma),
        as_flag(step_dependent, "step_dependent"),
    )
    infinite = discount < 1 and horizon in (None, math.inf)
    guessed = horizon is None and not infinite
    if guessed and rows.edges is None:
        raise ValueError(
            f"The log has no episodes, since {rows.loose}. So say how far ahead to look: pass gamma "
            "(--gamma), such as 0.95, or horizon (--horizon)."
        )
    if infinite and timed:
        raise ValueError("step_dependent=True needs a last step. Pass horizon=N (--horizon N) too.")
    if infinite and (1 - discount) * MAX_HORIZON < 1:
        raise ValueError(
            f"gamma={discount!r} is too near 1. Keep 1/(1 - gamma) below {MAX_HORIZON:.0e}."
        )
    steps = None if infinite else rows.longest if guessed else as_horizon(horizon)

    actions = Codec(Labels([*rows.action_labels, *more_actions]), "action")
    limit = as_count(max_states, "max_states")
    index = StateIndex([Codec(rows.space, "state")], [actions], limit, steps if timed else None)
    problem = Problem(
        Objective("mdp", steps, discount, timed), declared, Experience(index, steps), split
    )
    logged, every = problem.experience.logged, range(actions.size)
    logged.guessed_horizon, logged.loose = guessed, rows.loose
    logged.unknown = np.array([index.add(0, key_of(problem, None), every, (0,))])
    assert logged.unknown == NAMELESS
    if initial is not None:
        states = [index.add(0, key_of(problem, state), every, (0,)) for state in initial]
        logged.initial = padded(np.zeros(0), problem.num_states)
        logged.initial[states] = list(initial.values())
    return problem


def record_offline(recorder: Recorder, log: Log) -> None:
    """A log cannot tell which actions are legal, so every state offers all that it names."""
    problem, (rows, initial) = recorder.problem, log_content(log)
    every = range(problem.num_actions)
    starts = initial is None and problem.experience.logged.initial is None
    take_in(problem, recorder.record, rows, lambda _: every, starts)


def described(problem: Problem) -> dict[str, Any]:
    """In place of what `identify` says of an environment."""
    return {
        "players": [],
        "observation_spaces": [describe_space(problem.index.codecs[0].space)],
        "action_spaces": [describe_space(problem.index.actions[0].space)],
        **dict.fromkeys(("moments", "spec", "recipe", "layers")),
    }


def lack_of_start(problem: Problem) -> str | None:
    """Why there can be no certificate, if that is so."""
    logged = problem.experience.logged
    if not problem.offline or logged.initial is not None or len(logged.returns):
        return None
    return (
        f"There is no certificate, since the log does not tell where episodes start: {logged.loose}. "
        "Add a column episode, or pass Log(..., initial=STATE) (--initial STATE)."
    )
