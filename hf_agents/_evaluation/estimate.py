"""An approximate value of any policy, from fresh episodes or by off-policy evaluation on a log."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.layout import START
from hf_agents._core.objectives import NeverEndsError, Objective
from hf_agents._core.randomness import random_stream
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_declarations
from hf_agents._estimates.from_returns import ReturnsEstimator
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.policy_evaluation import rough_evaluation
from hf_agents._estimates.result import Estimate, Measurement, difference, never_ending
from hf_agents._evaluation.actors import Actor, BlackBox, TableActor
from hf_agents._evaluation.by_counts import (
    CertificationByCounts,
    needs_counts,
    too_long_to_step,
)
from hf_agents._evaluation.certification import StoppingRule
from hf_agents._evaluation.episodes import (
    UNENDING,
    Episode,
    EpisodePlayer,
    Setup,
    costs_of,
    paired_play,
    ready_for_episodes,
    returns_of,
)
from hf_agents._evaluation.off_policy import estimate_on_log, is_behaviour
from hf_agents._evaluation.reader import actors_for, is_ours, resolve_policy
from hf_agents._evaluation.tabulation import table_on_model
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import objective_of, with_model_defaults
from hf_agents._sources.logs.log import as_log, is_log
from hf_envs._environments import is_tabular_env, model_of
from hf_envs._inputs import Range, as_count

STEP_BUDGET = 200_000  # For each policy, where the user has not said how many episodes to play.
Team = list[Actor]  # An actor for each player.


def estimate(
    env: Any,
    policy: Any,
    *,
    against: Any = None,
    episodes: int = 1000,
    horizon: int | None = None,
    gamma: float | None = None,
    step_dependent: bool = False,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    return_range: Range | None = None,
    seed: int | None = None,
) -> Estimate:
    """Estimate the value of `policy`, from fresh episodes or from a `Log`.

    In a game, that is the first player's return.

    Args:
        policy: In any form that `certify` takes.
        against: Another policy, whose value is subtracted. On a log it may be "behaviour".
        episodes, seed: For an environment. With `against`, each policy plays this many episodes,
            from the same seeds.
        horizon, gamma, step_dependent: As for `Agent`.
        reward_range, value_range, return_range: As for `Agent`. They are optional, and bound what
            the samples do not show: the rest of a cut episode, or an action that a log lacks.
    """
    declared = Declarations(reward_range, value_range, return_range=return_range)
    if is_log(env):
        return estimate_on_log(
            as_log(env), policy, against, horizon, gamma, step_dependent, declared
        )
    if is_behaviour(against):
        raise ValueError("Only a log has a behaviour policy. Pass the policy to compare with.")
    adapter, rng = adapter_for(make_env(env)), random_stream(seed, "estimate")
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    declared = with_model_defaults(declared, adapter.env, objective)
    measurer = Measurer(Setup(adapter, objective, declared, rng), as_count(episodes, "episodes", 2))
    return measurer.measure(policy, against).reward


class Learned(NamedTuple):
    """The samples from which a policy was learned, and that policy on their states."""

    problem: Problem
    strategy: Strategy


@dataclass(frozen=True)
class Measurer:
    """Plays policies for their estimates.

    Attributes:
        episodes: How many to play of each policy.
        steps: A budget for each policy. Once it is spent, no further episode begins.
        learned: For an agent's own policy, what else has been seen to happen.
    """

    setup: Setup
    episodes: int
    steps: int | None = None
    learned: Learned | None = None

    def measure(self, policy: Any, against: Any = None) -> Measurement:
        """Estimate the policy's value, less that of any `against`, for both ways to call `predict`."""
        sources = list(map(resolve_policy, [policy] if against is None else [policy, against]))
        teams = [actors_for(each, self.setup.adapter, self.setup.objective) for each in sources]
        found = self._measure(teams)
        if (stateless := self.stateless(sources, teams)) is None:
            return found
        reward = replace(found.reward, stateless=stateless.reward)
        return Measurement(reward, found.cost and replace(found.cost, stateless=stateless.cost))

    def stateless(self, sources: Sequence[Any], teams: Sequence[Team]) -> Measurement | None:
        """Measure the same without `predict`'s state. Return None if the first policy needs none."""
        plain = [
            [actor.without_state() for actor in team] if is_ours(policy) else team
            for policy, team in zip(sources, teams, strict=True)
        ]
        return None if plain[0] == teams[0] else self._measure(plain)

    def _measure(self, teams: Sequence[Team]) -> Measurement:
        if self._must_count(teams):
            found = [self._from_counts(team) for team in teams]
            return Measurement(difference(*found) if found[1:] else found[0])
        played = self._play(teams)
        return measurement_of(self.setup.objective, self.setup.declared, played, self.learned)

    def _must_count(self, teams: Sequence[Team]) -> bool:
        """Whether the episodes cannot be stepped through, and a known model shows them to be Markov."""
        if self.setup.objective.has_cost_limit:
            return False
        # Counts would merge the steps of a policy that remembers.
        if any(team[0].may_remember for team in teams):
            return too_long_to_step(self.setup.adapter, self.setup.objective)
        return (
            needs_counts(self.setup.adapter, self.setup.objective)
            and model_of(self.setup.adapter.env) is not None
        )

    def _play(self, teams: Sequence[Team]) -> list[Sequence[Episode]]:
        objective, cut = self.setup.objective, self.setup.objective.steps_to_see_return
        if cut and self.steps:
            cut = min(cut, self.steps // 2)  # An interval needs two episodes.
        adapter = ready_for_episodes(self.setup.adapter)
        unchecked = self.setup._replace(declared=Declarations())
        players = [EpisodePlayer(unchecked, team, cut, objective.is_total) for team in teams]
        played, steps = [], 0
        for episodes in paired_play(adapter, players, self.episodes, self.setup.rng):
            played.append(episodes)
            steps += max(each.steps for each in episodes)
            if objective.is_total and any(
                each.tail and each.steps >= UNENDING for each in episodes
            ):
                break
            if self.steps and steps >= self.steps:
                break
        return list(zip(*played, strict=True))

    def _from_counts(self, team: Team) -> Estimate:
        adapter = self.setup.adapter
        # A table can be simulated.
        if isinstance(team[0], BlackBox) and is_tabular_env(adapter.env):
            with contextlib.suppress(ValueError):  # The policy is random, or has a state.
                table = table_on_model(KnownModel(adapter.env.unwrapped.model), team[0])
                team = [TableActor(table, team[0].actions)]
        unchecked = self.setup._replace(declared=Declarations())
        play, note = CertificationByCounts(unchecked, team, StoppingRule()), ""
        try:
            play.play(self.episodes, self.steps)
        except NeverEndsError:  # The model of the counts shows what follows.
            note = f"It stopped after {play.state.data.episodes:,} episodes, none of which ended."
        found = play.estimate()
        return replace(found, note=f"{found.note} {note}".strip())


def measurement_of(
    objective: Objective,
    declared: Declarations,
    teams: Sequence[Sequence[Episode]],
    learned: Learned | None = None,
) -> Measurement:
    """Estimate the first team's mean return, less that of any second, and the first team's cost."""
    size = len(teams[0])
    for sign, team in zip((1, -1), teams, strict=False):
        for each in team:
            endless = each.tail and each.steps >= UNENDING and each.last_paid > each.steps / 2
            if objective.is_total and endless:
                found = never_ending(sign if each.total > 0 else -sign)
                return Measurement(replace(found, episodes=size))
    lengths = [{each.steps for each in team} for team in teams]
    is_random = any(len(each) > 1 for each in lengths)
    estimator = ReturnsEstimator(
        objective, declared, is_random=is_random, cut_at=max(map(max, lengths))
    )
    if learned:
        estimator = _informed(estimator, learned)
    returns = list(map(returns_of, teams))
    reward = replace(
        estimator.lead(*returns) if teams[1:] else estimator.value(*returns), episodes=size
    )
    if not objective.has_cost_limit:
        return Measurement(reward)
    estimator = replace(
        estimator,
        declared=cost_declarations(objective, declared),
        earlier=learned.problem.data.costs.total_span if learned else None,
        swings=(-math.inf, math.inf),
    )
    return Measurement(reward, replace(estimator.value(costs_of(teams[0])), episodes=size))


def _informed(estimator: ReturnsEstimator, learned: Learned) -> ReturnsEstimator:
    """Add what learning has shown of the environment.

    A return may swing as far as chance has swung any step, since the policy may have been chosen
    for escaping that. From a start that learning has not met, it may be as bad as any was.
    """
    problem, strategy = learned
    entries, returns = problem.counts.entries, problem.data.recent_returns
    returns, swings = returns[np.isfinite(returns)], (-math.inf, math.inf)
    starts_seen_once = np.sum(entries["count"][entries["pair"] == START] == 1)
    # The swings are known if a start that learning has not met is unlikely.
    if starts_seen_once < 2 and not problem.index.is_continuous:
        swings = rough_evaluation(ImputedModel(problem), strategy).widest_deviations()
    return replace(
        estimator,
        earlier=(returns.min(), returns.max()) if len(returns) else None,
        swings=swings,
        is_random=estimator.is_random or problem.counts.shows_chance,
    )
