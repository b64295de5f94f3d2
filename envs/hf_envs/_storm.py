"""Reads a model that was built with stormpy. Nothing else needs that package."""

import math
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hf_envs._inputs import as_choice
from hf_envs._table import ModelTable, Outcomes


def storm_table(
    model: Any, target: Any, avoid: Any, reward: Any, horizon: int | None
) -> tuple[ModelTable, np.ndarray]:
    """Return the table and the terminal states. Action i is a state's i-th choice."""
    _require_supported(model)
    if target is None and (reward is None or avoid is not None):
        raise ValueError(
            "Say what to reach: target=LABEL. To sum a reward for ever, give only reward=NAME."
        )
    size = model.nr_states
    reached = _flags(model, target, "target")
    stuck = _flags(model, avoid, "avoid") & ~reached
    first, offsets, successors, chances = _sparse_arrays(model)
    widths, stopped = np.diff(first), reached | stuck
    owners = np.arange(size).repeat(widths)
    paid = None if reward is None else np.where(stopped[owners], 0, _rewards(model, reward, owners))

    # Where play stops, the first outcome of the first choice becomes a sure loop, and the others go.
    width, states = int(widths[~stopped].max(initial=1)), np.flatnonzero(stopped)
    loops, kept = offsets[first[states]], ~stopped[owners].repeat(np.diff(offsets))
    successors[loops], chances[loops], kept[loops] = states, 1, True
    successors, chances = successors[kept], chances[kept]
    lengths = np.add.reduceat(kept, offsets[:-1])
    # Play that enters a state to avoid never gets there, so with a reward it goes on for ever.
    terminal = stopped if paid is None or horizon else reached
    outcomes = Outcomes.of(
        (owners * width + np.arange(len(owners)) - first[owners]).repeat(lengths),
        chances,
        successors,
        reached[successors] if paid is None else paid.repeat(lengths),
        terminal[successors],
    )
    legal = np.arange(width) < np.where(stopped, 1, widths)[:, None]
    endless = math.inf if paid is not None and target is not None else 0.0
    table = ModelTable(outcomes, size, (width,), legal=(legal,), endless=endless)
    return table, np.flatnonzero(stuck if paid is None else terminal)


def only_start(model: Any) -> int:
    first, *others = map(int, model.initial_states)
    if others:
        raise ValueError(
            f"The model has {1 + len(others):,} initial states, {[first, *others]!r:.200}, and gives "
            f"them no chances. Pass initial={first} or another, or a chance for each state of the "
            "model. Either way, solve(model).values() has the value of every state."
        )
    return first


def _require_supported(model: Any) -> None:
    kind = getattr(getattr(model, "model_type", None), "name", None)
    if kind not in ("MDP", "DTMC") or not getattr(model, "is_sparse_model", False):
        raise TypeError(
            "from_storm takes a sparse MDP or DTMC, as stormpy.build_model returns it, not "
            f"{f'this {kind}' if kind else repr(model):.200}."
        )
    if model.is_exact or model.supports_parameters or model.supports_uncertainty:
        raise TypeError("from_storm needs plain floating-point chances. Use stormpy.build_model.")


def _sparse_arrays(model: Any) -> tuple[np.ndarray, ...]:
    """Return each state's first choice, each choice's first outcome, the successors and the chances.

    They pass through a file in the Unified Markov Binary format, since Python would read them
    slowly.
    """
    from stormpy import io

    options = io.UmbExportOptions()
    options.compression = io.CompressionMode.NO_COMPRESSION
    options.allow_choice_labeling_as_actions = False
    with tempfile.TemporaryDirectory() as folder:
        io.export_to_umb(model, path := Path(folder, "model.umb"), options=options)
        with tarfile.open(path) as archive:
            members = {member.name.removesuffix(".bin"): member for member in archive}

        def read(name: str, size: int, dtype: str = "<i8") -> np.ndarray:
            if name not in members:  # It is left out where it only counts up.
                return np.arange(size)
            return np.fromfile(path, dtype, size, offset=members[name].offset_data)

        return (
            read("state-to-choices", model.nr_states + 1),
            read("choice-to-branches", model.nr_choices + 1),
            read("branch-to-target", model.nr_transitions),
            read("branch-to-probability", model.nr_transitions, "<f8"),
        )


def _flags(model: Any, chosen: Any, name: str) -> np.ndarray:
    flags = np.zeros(model.nr_states, bool)
    if isinstance(chosen, str):
        chosen = model.labeling.get_states(
            as_choice(chosen, f"{name} label", sorted(model.labeling.get_labels()))
        )
    if type(chosen).__name__.endswith("BitVector"):  # It iterates over the states that are set.
        flags[np.fromiter(chosen, np.int64)] = True
    elif chosen is not None:
        if np.shape(chosen) != flags.shape or not np.isin(chosen, (0, 1)).all():
            raise ValueError(
                f"{name} must be the name of a label, or a flag for each of the {len(flags):,} states, "
                f"not {chosen!r:.200}."
            )
        flags[:] = chosen
    return flags


def _rewards(model: Any, name: Any, owners: np.ndarray) -> np.ndarray:
    if not model.reward_models:
        raise ValueError("The model has no rewards. Build it with a property that names one.")
    own = model.reward_models[as_choice(name, "reward", model.reward_models)]
    if own.has_transition_rewards:
        raise ValueError(
            "Rewards on transitions are not read. Call model.reduce_to_state_based_rewards()."
        )
    paid = np.array(own.state_rewards)[owners] if own.has_state_rewards else np.zeros(len(owners))
    return paid + own.state_action_rewards if own.has_state_action_rewards else paid
