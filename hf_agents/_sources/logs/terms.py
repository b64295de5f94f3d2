"""What a log adds to the user's arguments, when there is no environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_agents._core.terms import Objective
from hf_agents._data.dataset import PLACEHOLDER, Dataset
from hf_agents._data.states import MAX_STATES
from hf_agents._sources.logs.log import Log, log_content
from hf_envs._inputs import as_discount, as_flag, as_horizon, is_no_horizon
from hf_envs._label_spaces import AnyLabel, Labels
from hf_envs._spaces import Codec


def objective_for(log: Log, horizon: Any, gamma: Any, step_dependent: Any) -> Objective:
    """With neither a horizon nor a discount, the horizon is the length of the longest episode."""
    rows, _ = log_content(log)
    discount = as_discount(1 if gamma is None else gamma)
    if is_no_horizon(horizon) or (discount < 1 and horizon is None):
        steps = None
    elif horizon is not None:
        steps = as_horizon(horizon)
    elif rows.edges is not None:
        steps = rows.longest
    else:
        raise ValueError(
            f"The log has no episodes, since {rows.why_no_episodes}. So say how far ahead to look: "
            "pass gamma (--gamma), such as 0.95, or horizon (--horizon)."
        )
    return Objective("mdp", steps, discount, as_flag(step_dependent, "step_dependent"))


def dataset_for(
    log: Log,
    objective: Objective,
    horizon: Any,
    max_states: Any = MAX_STATES,
    more_actions: Sequence[Any] = (),
) -> Dataset:
    """An empty one, whose spaces are the log's labels. `horizon` is as the user gave it."""
    rows, initial = log_content(log)
    own, named = rows.space, rows.action_space
    actions = Codec(Labels([*named.values, *more_actions], named.names), "action")
    data = Dataset.empty(
        [
            Codec(
                AnyLabel(own.width, own.names, own.ndim, [*rows.state_labels, *(initial or ())]),
                "state",
            )
        ],
        [actions],
        objective,
        max_states,
        declared_space=False,
        hidden=np.array([PLACEHOLDER]),
        inferred_horizon=horizon is None and not objective.infinite,
        inferred_time_limit=0,
        why_no_episodes=rows.why_no_episodes,
    )
    index, every = data.index, range(actions.size)
    states = [index.add(0, index.key(label), every, (0,)) for label in (None, *(initial or ()))]
    if initial is not None:
        data.given_start = np.bincount(states[1:], list(initial.values()))
    return data


def missing_start(data: Dataset) -> str | None:
    """Why there can be no certificate, if nothing tells where episodes start."""
    if not data.why_no_episodes or data.given_start is not None or len(data.behaviour_returns):
        return None
    return (
        "There is no certificate, since the log does not tell where episodes start: "
        f"{data.why_no_episodes}. Add a column episode, or pass Log(..., initial=STATE) "
        "(--initial STATE)."
    )
