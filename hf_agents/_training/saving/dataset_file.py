"""A dataset as part of a saved file, and back.

The keys cannot change, so some differ from the fields' names.

    states      each observation as an integer or as bytes, with its step if that counts, and its masks
    counts      for each pair, successor and cell of rewards: the count, and the rewards' mean and
                scatter; pair -1 is the start, and successor -1 the end
    costs       under a limit on cost, the least, mean and greatest reward and cost of each of those
    by_context  outcomes hashed by step and by history, which test the Markov property
    returns     the latest returns, which are tested against the bounds
    recording   the first resets and steps of one environment, with their seeds
    trials      the frozen policies, with the returns and costs of their rollouts and the stakes
    logged      how each log was read, a hash of each episode, and an offline agent's held-out samples
    progress    counters, and the longest episode that ended
"""

from typing import Any

import numpy as np

from hf_agents._core.keys import Fingerprints
from hf_agents._core.layout import Layout
from hf_agents._core.objectives import Objective
from hf_agents._data.candidates import Bets, HeldOut, Rollouts
from hf_agents._data.counts import Counts
from hf_agents._data.dataset import Dataset
from hf_agents._policies.fallback import pack_fallback, unpack_fallback
from hf_agents._policies.strategy import Strategy, check_strategy
from hf_envs._continuous_spaces import build_codec
from hf_envs._inputs import as_count, as_range
from hf_envs._labels import Labels

Content = dict[str, Any]
_TOTALS = "episodes", "timesteps", "total_reward", "longest"


def pack_dataset(data: Dataset) -> Content:
    held_out = [_pack_held_out(each) for each in data.candidates if isinstance(each, HeldOut)]
    return {
        "states": data.index.state_dict(),
        "counts": data.counts.state_dict(),
        "costs": data.costs.state_dict() if len(data.costs.entries) else None,
        "by_context": data.by_context.state_dict(),
        "recording": data.recording.state_dict(),
        "returns": {"recent": data.recent_returns, "span": data.return_span},
        "trials": [_pack_rollouts(each) for each in data.rollouts],
        "progress": {name: getattr(data, name) for name in _TOTALS},
        "logged": {
            "prints": [[np.diff(ids, prepend=0), *rest] for ids, *rest in data.fingerprints],
            "readings": data.readings,
            "unordered": data.unordered,
            "guessed_horizon": data.inferred_horizon,
            "time_limit": data.inferred_time_limit or 0,
            "loose": data.why_no_episodes,
            "unknown": data.hidden,
            "initial": data.given_start,
            "returns": data.behaviour_returns,
            "last_pairs": data.behaviour_last_pairs,
            "steps": data.behaviour_steps,
            "held_out": held_out[0] if held_out else None,
        },
    }


def unpack_dataset(content: Content, objective: Objective) -> Dataset:
    environment, logged, totals = content["environment"], content["logged"], content["progress"]
    observations = [build_codec(space) for space in environment["observation_spaces"]]
    actions = [build_codec(space, "action") for space in environment["action_spaces"]]
    declared_space = not isinstance(actions[0].space, Labels)
    time_limit = as_count(logged["time_limit"], "time_limit", 0)
    data = Dataset.empty(
        observations,
        actions,
        objective,
        content["task"]["max_states"],
        declared_space=declared_space,
        hidden=logged["unknown"].astype(np.int64).ravel(),
        unordered=as_count(logged["unordered"], "unordered", 0),
        given_start=logged["initial"],
        inferred_horizon=bool(logged["guessed_horizon"]),
        inferred_time_limit=None if declared_space else time_limit,
        why_no_episodes=str(logged["loose"]),
        concurrent=as_count(content["task"]["lanes"], "lanes"),
    )
    data.index.load_state_dict(content["states"])
    data.counts.load_state_dict(content["counts"])
    if objective.has_cost_limit and data.counts.visits.any():
        data.costs.load_state_dict(content["costs"], data.counts)
    layout, starts = data.index.layout, 0 if data.given_start is None else data.given_start.size
    if max(data.unordered, starts, *(data.hidden + 1)) > layout.num_states:
        raise ValueError("its log does not match its states")
    data.by_context.load_state_dict(content["by_context"], layout.num_pairs)
    data.recording.load_state_dict(content["recording"], layout)
    data.episodes, data.timesteps = int(totals["episodes"]), int(totals["timesteps"])
    data.total_reward, data.longest = float(totals["total_reward"]), int(totals["longest"])
    data.recent_returns = content["returns"]["recent"].astype(float).ravel()
    data.return_span = as_range(content["returns"]["span"], "span")
    data.behaviour_returns = logged["returns"].astype(float).reshape(-1, 2)
    data.behaviour_last_pairs = (
        logged["last_pairs"].astype(np.int64).reshape(len(logged["returns"]))
    )
    data.behaviour_steps = logged["steps"].astype(float).ravel()
    data.fingerprints = [Fingerprints(ids.cumsum(), *rest) for ids, *rest in logged["prints"]]
    data.readings = list(map(str, logged["readings"]))
    data.candidates = [_unpack_rollouts(each, layout) for each in content["trials"]]
    if logged["held_out"]:
        data.candidates.append(_unpack_held_out(logged["held_out"], layout))
    return data


def _pack_rollouts(rollouts: Rollouts) -> Content:
    return {
        "number": rollouts.number,
        "strategy": rollouts.strategy._asdict(),
        "fallback": pack_fallback(rollouts.fallback),
        "tails": np.array(rollouts.tails, float),
        "reward": _pack_bets(rollouts.reward),
        "cost": _pack_bets(rollouts.cost),
        "unfinished": rollouts.unfinished,
    }


def _pack_bets(bets: Bets) -> Content:
    return {name: np.array(value, float) for name, value in vars(bets).items()}


def _unpack_rollouts(saved: Content, layout: Layout) -> Rollouts:
    return Rollouts(
        as_count(saved["number"], "number"),
        _unpack_strategy(saved, layout),
        unpack_fallback(saved["fallback"], layout.action_shape[0]),
        saved["tails"].tolist(),
        _unpack_bets(saved["reward"]),
        _unpack_bets(saved["cost"]),
        as_count(saved["unfinished"], "unfinished", 0),
    )


def _unpack_bets(saved: Content) -> Bets:
    return Bets(**{name: value.tolist() for name, value in saved.items()})


def _pack_held_out(held: HeldOut) -> Content:
    return {**vars(held), "strategy": held.strategy._asdict(), "later": held.later.state_dict()}


def _unpack_held_out(saved: Content, layout: Layout) -> HeldOut:
    strategy, later = _unpack_strategy(saved, layout), Counts(layout)
    later.load_state_dict(saved["later"])
    return HeldOut(int(saved["episodes"]), strategy, saved["tried"] > 0, later)


def _unpack_strategy(saved: Content, layout: Layout) -> Strategy:
    strategy = Strategy(**saved["strategy"])
    check_strategy(strategy, layout.arena()[0].head(strategy.choices.shape[1]))
    return strategy
