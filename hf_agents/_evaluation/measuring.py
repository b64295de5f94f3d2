"""Estimates a policy's value in an environment, by playing fresh episodes of it."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import START
from hf_agents._core.terms import Declarations, NeverEndsError, Objective
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_declarations
from hf_agents._estimates.estimate import Estimate, Measurement, difference, never_ending
from hf_agents._estimates.from_returns import ReturnsEstimator
from hf_agents._estimates.policy_evaluation import roughly
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._evaluation.actors import Actor, actors_for
from hf_agents._evaluation.by_counts import (
    CountedPlay,
    needs_counts,
    steps_to_play,
    too_long_to_step,
)
from hf_agents._evaluation.monte_carlo import (
    UNENDING,
    Episode,
    Player,
    costs_of,
    paired_play,
    prepared,
    returns_of,
)
from hf_agents._evaluation.on_models import tabulated
from hf_agents._evaluation.question import Question
from hf_agents._evaluation.reader import is_ours, opened
from hf_agents._planning.exact.known import KnownModel
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.adapter import Adapter
from hf_envs._environments import model_of, plays_own_model

STEP_BUDGET = 200_000  # For each policy, where the user has not said how many episodes to play.
Team = list[Actor]  # An actor for each player.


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

    adapter: Adapter
    objective: Objective
    declared: Declarations
    rng: np.random.Generator
    episodes: int
    steps: int | None = None
    learned: Learned | None = None

    def measure(self, policy: Any, against: Any = None) -> Measurement:
        """Estimate the policy's value, less that of any `against`, for both ways to call `predict`."""
        given = [opened(each) for each in (policy, against) if each is not None]
        teams = [actors_for(each, self.adapter, self.objective) for each in given]
        found = self._measure(teams)
        if (stateless := self.stateless(given, teams)) is None:
            return found
        reward = replace(found.reward, stateless=stateless.reward)
        return Measurement(reward, found.cost and replace(found.cost, stateless=stateless.cost))

    def stateless(self, given: Sequence[Any], teams: Sequence[Team]) -> Measurement | None:
        """Measure the same without `predict`'s state. Return None if the first policy needs none."""
        plain = [
            [actor.without_state() for actor in team] if is_ours(policy) else team
            for policy, team in zip(given, teams, strict=True)
        ]
        return None if plain[0] == teams[0] else self._measure(plain)

    def _measure(self, teams: Sequence[Team]) -> Measurement:
        if self._must_count(teams):
            found = [self._from_counts(team) for team in teams]
            return Measurement(difference(*found) if found[1:] else found[0])
        played = self._play(teams)
        return measurement_of(self.objective, self.declared, played, self.learned)

    def _must_count(self, teams: Sequence[Team]) -> bool:
        """Whether the episodes cannot be stepped through, and a known model shows them to be Markov."""
        if self.objective.constrained:
            return False
        # Counts would merge the steps of a policy that remembers, as anything with `predict` may.
        if any(
            team[0].black_box and hasattr(team[0].black_box.source, "predict") for team in teams
        ):
            return too_long_to_step(self.adapter, self.objective)
        return needs_counts(self.adapter, self.objective) and model_of(self.adapter.env) is not None

    def _play(self, teams: Sequence[Team]) -> list[Sequence[Episode]]:
        objective, cut = self.objective, steps_to_play(self.objective)
        if cut and self.steps:
            cut = min(cut, self.steps // 2)  # An interval needs two episodes.
        adapter = prepared(self.adapter)
        players = [
            Player(adapter, objective, team, Declarations(), self.rng, cut, objective.total)
            for team in teams
        ]
        played, steps = [], 0
        for episodes in paired_play(adapter, players, self.episodes, self.rng):
            played.append(episodes)
            steps += max(each.steps for each in episodes)
            if objective.total and any(each.tail and each.steps >= UNENDING for each in episodes):
                break
            if self.steps and steps >= self.steps:
                break
        return list(zip(*played, strict=True))

    def _from_counts(self, team: Team) -> Estimate:
        adapter = self.adapter
        if team[0].black_box and plays_own_model(adapter.env):  # A table can be simulated.
            with contextlib.suppress(ValueError):  # The policy is random, or has a state.
                table = tabulated(KnownModel(adapter.env.unwrapped.model), team[0])
                team = [Actor(table, team[0].actions)]
        terms = self.objective, Declarations(), team, Question(None, None)
        play, note = CountedPlay(adapter, *terms, self.rng), ""
        try:
            play.play(self.episodes, self.steps)
        except NeverEndsError:  # The model of the counts shows what follows.
            note = (
                f"It stopped after {play.collector.data.episodes:,} episodes, none of which ended."
            )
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
            if objective.total and endless:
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
    if not objective.constrained:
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
    if np.sum(entries["count"][entries["pair"] == START] == 1) < 2:
        swings = roughly(SampleModel(problem), strategy).widest_deviations()
    return replace(
        estimator,
        earlier=(returns.min(), returns.max()) if len(returns) else None,
        swings=swings,
        is_random=estimator.is_random or problem.counts.vary,
    )
