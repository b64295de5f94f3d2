"""What a log adds to the user's arguments, when there is no environment."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._core.objectives import Objective, objective_with
from hf_agents._data.dataset import PLACEHOLDER, Dataset
from hf_agents._data.states import MAX_STATES
from hf_agents._display.text import counted
from hf_agents._sources.logs.log import Log, log_content
from hf_agents._sources.logs.rows import Rows
from hf_envs._inputs import as_discount, as_flag, as_horizon, is_no_horizon
from hf_envs._labels import AnyLabel, Labels
from hf_envs._spaces import Codec

_AT_LIMIT = 0.9  # The least share of the cuts that a time limit explains.


def objective_for(log: Log, horizon: Any, gamma: Any, step_dependent: Any) -> Objective:
    """Return the objective as given, or with neither a horizon nor a discount, as the log shows it."""
    discount = as_discount(1 if gamma is None else gamma)
    if horizon is None and discount == 1:
        steps, _ = _inferred_horizon(log_content(log)[0])
    else:
        steps = None if horizon is None or is_no_horizon(horizon) else as_horizon(horizon)
    return objective_with(steps, discount, as_flag(step_dependent, "step_dependent"))


def _inferred_horizon(rows: Rows) -> tuple[int | None, str]:
    """Return the horizon, or None for the total until the end, and a sentence that gives the reason."""
    if (path := _longest_path(rows)) is not None:
        steps = max(path, rows.longest)
        return steps, (
            "No state recurs in the log, so the horizon is its longest path: "
            f"{counted(steps, 'step')}. See --horizon, --gamma."
        )
    why = f"The log has no episodes, since {rows.why_no_episodes}."
    if rows.edges is not None:
        lasts = rows.edges[1:] - 1
        cuts = lasts[rows.successors[rows.codes[lasts]] != END]
        if not len(cuts):
            return None, (
                "Every episode terminated, so the value is the total until the end. If a bound is "
                "infinite, pass horizon=N (--horizon N)."
            )
        at_limit = np.count_nonzero(rows.steps[cuts] + 1 == rows.longest)
        # The log itself has to stop somewhere, so its last row may be a cut of any length.
        if at_limit >= max(2, _AT_LIMIT * np.count_nonzero(cuts != lasts[-1])):
            return rows.longest, (
                f"The horizon is the log's time limit: {counted(rows.longest, 'step')}. "
                "See --horizon, --gamma."
            )
        why = (
            f"In the log, {len(cuts):,} of {counted(len(lasts), 'episode')} did not terminate, and "
            "no one time limit shows."
        )
    raise ValueError(
        f"{why} So say how far ahead to look: pass gamma (--gamma), such as 0.95, or horizon "
        "(--horizon), which may be inf for the total until the end."
    )


def _longest_path(rows: Rows) -> int | None:
    """Return the most steps that the logged transitions can be chained to, or None if they loop."""
    onward = (np.bincount(rows.codes, minlength=len(rows.states)) > 0) & (rows.successors >= 0)
    onward &= np.isin(rows.successors, rows.states)
    graph: TopologicalSorter[int] = TopologicalSorter()
    for move in zip(rows.states[onward].tolist(), rows.successors[onward].tolist(), strict=True):
        graph.add(*move)
    try:
        graph.prepare()
    except CycleError:
        return None
    layers = 0
    while layer := graph.get_ready():
        graph.done(*layer)
        layers += 1
    return max(layers, 1)


def dataset_for(
    log: Log,
    objective: Objective,
    horizon: Any,
    max_states: Any = MAX_STATES,
    more_actions: Sequence[Any] = (),
) -> Dataset:
    """Return an empty dataset, whose spaces are the log's labels. `horizon` is as the user gave it."""
    rows, initial = log_content(log)
    own, named = rows.space, rows.action_space
    labels = AnyLabel(own.width, own.names, own.ndim, [*rows.state_labels, *(initial or ())])
    actions = Codec(Labels([*named.values, *more_actions], named.names), "action")
    data = Dataset.empty(
        [Codec(labels, "state")],
        [actions],
        objective,
        max_states,
        declared_space=False,
        hidden=np.array([PLACEHOLDER]),
        inferred_horizon=horizon is None and objective.gamma == 1,
        inferred_time_limit=0,
        why_no_episodes=rows.why_no_episodes,
    )
    if data.inferred_horizon:
        data.readings.append(_inferred_horizon(rows)[1])
    index, every = data.index, range(actions.size)
    states = [index.add(0, index.key(label), every, (0,)) for label in (None, *(initial or ()))]
    if initial is not None:
        data.given_start = np.bincount(states[1:], list(initial.values()))
    return data
