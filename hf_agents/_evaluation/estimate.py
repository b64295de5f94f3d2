"""An approximate value of any policy, from fresh episodes or by off-policy evaluation on a log."""

import contextlib
import math
from typing import Any

import numpy as np

from hf_agents._core.randomness import random_stream
from hf_agents._core.terms import Declarations, Objective
from hf_agents._estimates.estimate import NEGLIGIBLE_TAIL, Estimate, difference, mean_return
from hf_agents._evaluation.actors import Actor, actors_for
from hf_agents._evaluation.by_counts import CountedPlay
from hf_agents._evaluation.episodes import fresh_seed, play_episode, return_of
from hf_agents._evaluation.off_policy import OffPolicyEvaluation, is_behaviour
from hf_agents._evaluation.on_models import tabulated
from hf_agents._planning.exact.known import KnownModel
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import objective_of, require_horizon
from hf_agents._sources.logs.log import as_log, is_log
from hf_agents._training.budget import Budget
from hf_agents._training.loop import train
from hf_envs._environments import plays_own_model
from hf_envs._inputs import as_count

_LONG = 2000  # From this many steps on, a known model is simulated and not stepped.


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
    if not objective.infinite:
        require_horizon(objective.horizon)
    given = [policy] if against is None else [policy, against]
    teams = [actors_for(each, adapter, objective) for each in given]

    if _needs_counts(adapter, objective, teams):
        found = []
        for team in teams:
            play = CountedPlay(adapter, objective, Declarations(), _tabulated(team, adapter), rng)
            train(play.collector, Budget(None, episodes, None))
            found.append(play.estimate())
        return difference(*found) if found[1:] else found[0]

    steps, seeds = _steps_to_play(objective), [fresh_seed(rng) for _ in range(episodes)]
    returns = np.zeros((len(teams), episodes, 2))
    for team, episode in np.ndindex(*returns.shape[:2]):
        moves = [*filter(None, play_episode(adapter, teams[team], steps, rng, seeds[episode]))]
        total, tail = return_of(moves, objective.gamma)
        returns[team, episode] = total, tail * objective.infinite
    return mean_return(*returns)


def _steps_to_play(objective: Objective) -> int:
    return objective.horizon or math.ceil(-math.log(NEGLIGIBLE_TAIL / 2) / (1 - objective.gamma))


def _needs_counts(adapter: Adapter, objective: Objective, teams: list[list[Actor]]) -> bool:
    """Whether episodes are too long to step through, or truncated too early to show a return."""
    if adapter.players or any(codec.has_floats for codec in adapter.observations):
        return False
    steps = _steps_to_play(objective)
    if objective.infinite and (adapter.time_limit or steps) < steps:
        return True
    return steps > _LONG and plays_own_model(adapter.env)


def _tabulated(team: list[Actor], adapter: Adapter) -> list[Actor]:
    """A function as a table on a known model's states, so that it can be simulated."""
    if team[0].black_box and plays_own_model(adapter.env):
        with contextlib.suppress(ValueError):  # It is random, or has a state.
            return [
                Actor(tabulated(KnownModel(adapter.env.unwrapped.model), team[0]), team[0].actions)
            ]
    return team
