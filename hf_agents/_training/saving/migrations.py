"""Brings the content of an agent that an earlier release saved up to the present format."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.context_counts import ContextCounts
from hf_agents._data.counts import cell_edges
from hf_agents._data.recording import Recording
from hf_agents._files.archive import VERSION
from hf_agents._training.saving.dataset_file import Content


def _from_version_1(content: Content) -> Content:
    """Version 1 spent all of delta on the KL balls, and an agent's split of delta must not change."""
    nothing_declared = {"return_range": None, "deterministic_steps": False, "min_probability": None}
    undiscounted = {"gamma": 1.0, "step_dependent": False}
    state = content["learner"]["state"]
    return {
        **content,
        "task": {
            **content["task"],
            **nothing_declared,
            **undiscounted,
            "split": "balls",
            "lanes": 1,
        },
        "by_step": {
            "keys": np.zeros(0, np.int64),
            "counts": np.zeros(0, np.int64),
            "references": np.zeros(0),
        },
        "returns": {"recent": np.zeros(0), "span": None},
        "trials": [],
        "logged": {
            "prints": [],
            "unordered": 0,
            "guessed_horizon": False,
            "time_limit": 0,
            "loose": "",
            "unknown": np.zeros(0, np.int64),
            "initial": None,
            "returns": np.zeros((0, 2)),
            "held_out": None,
        },
        "refuted": {"not_markov": None, "overshoot": None},
        "epsilon": state["epsilon"] if content["learner"]["name"] == "horizon-free" else None,
    }


def _from_version_2(content: Content) -> Content:
    unstaked = {"stakes": None, "highest_stake": 0.0, "highest_cost_stake": 0.0}
    return {
        **content,
        "task": {**content["task"], "cost_limit": None, "cost_range": None},
        "costs": None,
        "logged": {**content["logged"], "readings": [], "steps": np.zeros(1)},
        "trials": [{**each, **unstaked, "costs": np.zeros((2, 0))} for each in content["trials"]],
        "progress": {**content["progress"], "longest": 0},
    }


def _from_version_3(content: Content) -> Content:
    """These policies fall back on their first legal action, and their certificates describe that."""
    logged, costs = content["logged"], content["costs"]
    horizon = ["The horizon is the log's longest episode."] if logged["guessed_horizon"] else []
    return {
        **content,
        "logged": {
            **logged,
            "readings": [*horizon, *logged["readings"]],
            "last_pairs": np.full(len(logged["returns"]), -1),
        },
        "environment": _identity(content["environment"]),
        "recording": Recording().state_dict(),
        "by_context": _by_context(content["by_step"]),
        "costs": costs and {**costs, "by_context": _by_context(costs["by_step"])},
        "estimate": None,
        "labels": [],
        "policies": [{**each, "preference": None} for each in content["policies"]],
        "trials": [{**each, "preference": None} for each in content["trials"]],
    }


def _by_context(by_step: Content) -> Content:
    """The step was the only context, so the other tables begin empty."""
    return {
        **ContextCounts(None).state_dict(),
        "step": by_step,
        "references": by_step["references"],
    }


def _identity(environment: Content) -> Content:
    """Version 1 had no layers, and a fingerprint of another formula. Its samples are tested instead."""
    kept = "players", "observation_spaces", "action_spaces", "recipe"
    layers = environment.get("layers") or {"spec": environment["spec"], "wrappers": []}
    rewriting = [each["name"] for each in layers["wrappers"] if each["rewrites"]]
    return {
        **{name: environment[name] for name in kept},
        "spec": _without_checksums(layers["spec"]),
        "fingerprint": layers.get("log_moments"),
        "altered": bool(layers["wrappers"]),
        "relabelled": any(not re.search("Reward|AddCost", name) for name in rewriting),
    }


def _without_checksums(option: Any) -> Any:
    """A function among the options was saved with a checksum of its code, and is now only named."""
    if isinstance(option, list):
        return [_without_checksums(part) for part in option]
    if not isinstance(option, dict):
        return option
    if list(option) == ["function"] and isinstance(option["function"], dict):
        return "function"
    return {name: _without_checksums(part) for name, part in option.items()}


def first_steps_and_later(counts: Content) -> ContextCounts:
    """Counts by step from a file of version 1, which only told first steps from later ones."""
    by_step, played = ContextCounts(None), counts["pair"] != START
    pairs, successors, cells, total, first = (
        counts[name][played] for name in ("pair", "successor", "cell", "count", "openings")
    )
    for step, samples in enumerate((first, total - first)):
        columns = 0.0 * pairs, pairs, step + 0 * pairs, successors, cell_edges(cells), samples
        by_step.merge(*(column[samples > 0] for column in columns))
    return by_step


_STEPS: dict[int, Callable[[Content], Content]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
}


def up_to_date(content: Content, version: int) -> Content:
    """Each step takes the content of one version to that of the next."""
    for old in range(version, VERSION):
        content = _STEPS[old](content)
    return content
