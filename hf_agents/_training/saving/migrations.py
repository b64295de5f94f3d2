"""Brings an agent that an earlier release saved up to the present format. No other code knows of them.

No step may let an agent spend its delta again: see section 3 of docs/proof.md.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_agents._bounds.checks.markov import markov_refutation
from hf_agents._core.layout import START
from hf_agents._data.context_counts import ContextCounts
from hf_agents._data.counts import cell_edges
from hf_agents._data.dataset import Recording
from hf_agents._files.archive import VERSION
from hf_agents._policies.migrations import first_action_fallback
from hf_agents._training.saving.dataset_file import Content
from hf_agents._training.state import AgentState

# Before version 4, a file named its split of delta.
_SPLITS = {
    "balls": {"sets": 1.0},
    "mdp": {"sets": 0.2, "support": 0.02, "optimum": 0.48, "rollouts": 0.3},
    "long mdp": {"sets": 0.6, "support": 0.02, "optimum": 0.13, "rollouts": 0.25},
    "game": {"sets": 0.98, "support": 0.02},
    "constrained": {
        "sets": 0.05,
        "support": 0.01,
        "optimum": 0.1,
        "rollouts": 0.14,
        "cost": 0.5,
        "lagrangian": 0.2,
    },
    "constrained log": {
        "sets": 0.3,
        "support": 0.05,
        "behaviour": 0.1,
        "frequencies": 0.05,
        "cost": 0.5,
    },
    "log": {"sets": 0.3, "support": 0.05, "held_out": 0.55, "behaviour": 0.1},
    "log with frequencies": {
        "sets": 0.28,
        "support": 0.04,
        "held_out": 0.53,
        "behaviour": 0.1,
        "frequencies": 0.05,
    },
}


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
    logged, costs, task = content["logged"], content["costs"], content["task"]
    first_space = content["environment"]["action_spaces"][0]
    fallback = None if task["kind"] == "game" else first_action_fallback(first_space)
    horizon = ["The horizon is the log's longest episode."] if logged["guessed_horizon"] else []
    learner = content["learner"]
    unshared = {"sharing": None} if learner["name"] == "horizon-free" else {}
    return {
        **content,
        "learner": {**learner, "state": {**learner["state"], **unshared}},
        "logged": {
            **logged,
            # A log with no saved hash of all its rows gets 0, which no other log will match.
            "prints": [[ids, hashes, total or 0, True] for ids, hashes, total in logged["prints"]],
            "readings": [*horizon, *logged["readings"]],
            "last_pairs": np.full(len(logged["returns"]), -1),
        },
        "environment": _identity(content["environment"]),
        "recording": Recording().state_dict(),
        "by_context": _by_context(content["by_step"]),
        "costs": costs and {**costs, "by_context": _by_context(costs["by_step"])},
        "estimate": None,
        "labels": [],
        "task": {**task, "split": _SPLITS[task["split"]]},
        "target_gap": content["epsilon"],
        "policies": [{**each, "fallback": fallback} for each in content["policies"]],
        "trials": _rollouts(content["trials"], fallback),
    }


def _rollouts(trials: list[Content], fallback: np.ndarray | None) -> list[Content]:
    """Version 2 had no stakes, and bet all its wealth on a grid.

    With stakes of 0 only a small part is on that grid, so the bound is a little wider, and fails only
    if the old one did. A new stake would be a second bet on the same share of delta. So an empty
    successor follows such rollouts, which keeps them from being continued.
    """
    if trials and (last := trials[-1])["stakes"] is None:
        empty = {"number": last["number"] + 1, "returns": np.zeros((0, 2)), "unfinished": 0}
        trials = [*trials, {**last, **empty}]
    upgraded = []
    for each in trials:
        (totals, tails), (costs, cost_stakes) = each["returns"].T, each["costs"]
        stakes = np.zeros(len(totals)) if each["stakes"] is None else each["stakes"]
        signals = {
            "reward": (totals, stakes, np.array(each["highest_stake"])),
            "cost": (costs, cost_stakes, np.array(each["highest_cost_stake"])),
        }
        names = "totals", "stakes", "highest_stake"
        bets = {signal: dict(zip(names, own, strict=True)) for signal, own in signals.items()}
        upgraded.append({**each, **bets, "tails": tails, "fallback": fallback})
    return upgraded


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


def finish_migration(state: AgentState, original: Content, version: int) -> None:
    """Version 1 told only first steps from later ones. Those counts get their one Markov test now."""
    if version == 1:
        by_step = _first_steps_and_later(original["counts"])
        state.monitor.samples_refuted = markov_refutation(state.problem, by_step)


def _first_steps_and_later(counts: Content) -> ContextCounts:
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
