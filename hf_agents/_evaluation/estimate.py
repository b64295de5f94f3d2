"""An approximate value of any policy, from fresh episodes or by off-policy evaluation on a log."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._core.randomness import random_stream
from hf_agents._core.terms import Declarations, NeverEndsError, Objective
from hf_agents._estimates.estimate import Estimate, difference
from hf_agents._evaluation.actors import Actor, actors_for
from hf_agents._evaluation.by_counts import (
    CountedPlay,
    needs_counts,
    steps_to_play,
    too_long_to_step,
)
from hf_agents._evaluation.by_returns import estimate_of
from hf_agents._evaluation.monte_carlo import UNENDING, Player, paired_play, prepared
from hf_agents._evaluation.off_policy import OffPolicyEvaluation, is_behaviour
from hf_agents._evaluation.on_models import tabulated
from hf_agents._evaluation.question import Question
from hf_agents._planning.exact.known import KnownModel
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import objective_of
from hf_agents._sources.logs.log import as_log, is_log
from hf_envs._environments import plays_own_model
from hf_envs._inputs import as_count


def estimate(
    env: Any,
    policy: Any,
    *,
    against: Any = None,
    episodes: int = 1000,
    horizon: int | None = None,
    gamma: float | None = None,
    seed: int | None = None,
) -> Estimate:
    """Estimate the value of `policy`, from fresh episodes or from a `Log`. No range is needed.

    From a log, the estimate is too high for a policy that was chosen from that same log. In a game,
    it is of the first player's return.

    Args:
        policy: In any form that `certify` takes.
        against: Another policy, whose value is subtracted. On a log it may be "behaviour".
        episodes, seed: For an environment. With `against`, each policy plays this many episodes,
            from the same seeds.
        horizon, gamma: As for `Agent`.
    """
    if is_log(env):
        return OffPolicyEvaluation(as_log(env), horizon, gamma, False, Declarations()).estimate(
            policy, against
        )
    if is_behaviour(against):
        raise ValueError("Only a log has a behaviour policy. Pass the policy to compare with.")
    adapter, rng = adapter_for(make_env(env)), random_stream(seed, "estimate")
    objective, episodes = objective_of(adapter, horizon, gamma), as_count(episodes, "episodes", 2)
    given = [policy] if against is None else [policy, against]
    teams = [actors_for(each, adapter, objective) for each in given]

    # Counts would merge the steps of a policy that remembers, which anything with `predict` may do.
    remembers = any(
        team[0].black_box and hasattr(team[0].black_box.source, "predict") for team in teams
    )
    if too_long_to_step(adapter, objective) if remembers else needs_counts(adapter, objective):
        found = [_from_counts(adapter, objective, team, episodes, rng) for team in teams]
        return difference(*found) if found[1:] else found[0]
    limits = steps_to_play(objective), objective.total
    players = [
        Player(prepared(adapter), objective, team, Declarations(), rng, *limits) for team in teams
    ]
    played = []
    for each in paired_play(adapter, players, episodes, rng):
        played.append(each)
        if objective.total and any(episode.tail and episode.steps >= UNENDING for episode in each):
            break
    return estimate_of(objective, list(zip(*played, strict=True)))


def _from_counts(
    adapter: Adapter,
    objective: Objective,
    team: list[Actor],
    episodes: int,
    rng: np.random.Generator,
) -> Estimate:
    terms = objective, Declarations(), _tabulated(team, adapter), Question(None, None)
    play, note = CountedPlay(adapter, *terms, rng), ""
    try:
        play.play(episodes)
    except NeverEndsError:  # The model of the counts shows what follows.
        note = f" It stopped after {play.collector.data.episodes:,} episodes, none of which ended."
    found = play.estimate()
    return replace(found, note=(found.note + note).strip())


def _tabulated(team: list[Actor], adapter: Adapter) -> list[Actor]:
    """A function as a table on a known model's states, so that it can be simulated."""
    if team[0].black_box and plays_own_model(adapter.env):
        with contextlib.suppress(ValueError):  # It is random, or has a state.
            return [
                Actor(tabulated(KnownModel(adapter.env.unwrapped.model), team[0]), team[0].actions)
            ]
    return team
