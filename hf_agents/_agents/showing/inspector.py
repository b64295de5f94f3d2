"""Looks up values, Q-values and visits by observation and step."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._agents.showing.state_values import StateValues, Values
from hf_agents._bounds.checks.markov import NotMarkovWarning
from hf_agents._bounds.state_bounds import unseen_bounds
from hf_agents._core.layout import ActionSets
from hf_agents._display.sheet import ByAction, Sheet, ShownPolicy, sorted_by_observation
from hf_agents._planning.robust.limits import value_limits
from hf_agents._policies.fallback import generalises
from hf_agents._policies.policy import policy_table
from hf_agents._policies.strategy import UNSEEN, product
from hf_agents._training.monitor import Monitor
from hf_agents._training.recommendation import Recommendation
from hf_envs._inputs import as_choice, as_count


class Inspector:
    """Answers questions about one recommendation."""

    def __init__(
        self, recommendation: Recommendation, monitor: Monitor, players: list[str]
    ) -> None:
        self.problem, self.recommendation = recommendation.problem, recommendation
        self._monitor, self._players, self._index = monitor, players, self.problem.index
        self._turn_based = len(self._index.codecs) > 1

    def values(self, observation: Any, step: Any, player: str | None) -> Values:
        step = self._checked_step(step, 0)
        states, _, batched = self._located(observation, step, player)
        table = np.zeros((3, len(states)))
        if step != self.problem.horizon:
            known = self._state_values.values(step)
            table[1] = np.nan if generalises(self.recommendation.fallback) else 0
            table[::2] = np.reshape(unseen_bounds(self.problem, step), (2, 1))
            for row, column in zip(table, known, strict=True):
                row[states != UNSEEN] = column[states[states != UNSEEN]]
        self._warn_if_refuted()
        return Values(*(table if batched else table[:, 0].tolist()))

    def q_values(self, observation: Any, step: Any, player: str | None) -> np.ndarray:
        step = self._checked_step(step, 1)
        states, view, batched = self._located(observation, step, player)
        table = self._by_action(self._state_values.q_values(step), states, view, np.nan)
        self._warn_if_refuted()
        return table if batched else table[0]

    def visits(self, observation: Any, step: Any, player: str | None) -> np.ndarray:
        steps = range(self._index.steps or 1) if step is None else [self._checked_step(step, 1)]
        total: Any = 0
        for each in steps:
            states, view, batched = self._located(observation, each, player)
            total = total + self._by_action(self.problem.counts.visits, states, view, 0)
        return total if batched else total[0]

    def sheet(self, step: Any, name: str) -> Sheet:
        """All that a table or a picture shows of this step, with a row for each state."""
        problem, index, step = self.problem, self._index, self._checked_step(step, 1)
        listed = (
            np.flatnonzero(index.layers() == step) if index.steps else range(problem.num_states)
        )
        listed = np.setdiff1d(listed, problem.data.hidden)
        everything = index.observations()
        states, observations = sorted_by_observation(
            list(listed), [everything[state] for state in listed]
        )
        data, is_episodic = problem.data, problem.objective.is_episodic
        title = f"{data.episodes:,} episodes" if is_episodic else f"{data.timesteps:,} steps"
        title = f"{name} after {title}"
        if problem.horizon is not None:
            title += f", at step {step:,}"
        if problem.objective.gamma < 1:
            title += f", gamma {problem.objective.gamma:.10g}"
        visits = data.state_visits
        parts = getattr(index.codecs[0].space, "names", ())
        sheet = Sheet(title, observations, self._choosers(states, step), parts=parts)
        sheet = sheet._replace(visits=visits[states].astype(np.int64))
        if self._turn_based:
            sheet = sheet._replace(movers=[self._players[side] for side in self._movers[states]])
        if not is_episodic:
            return sheet
        lower, estimate, upper = (column[states] for column in self._state_values.values(step))
        q_values = sheet.policies[0].chances._replace(numbers=self._state_values.q_values(step))
        self._warn_if_refuted()
        return sheet._replace(
            estimate=estimate,
            bounds=(lower, upper),
            q_values=None if sheet.policies[1:] else q_values,
            delta=problem.declared.delta,
            refuted=self._monitor.refuted,
            widest=float(np.ptp(value_limits(problem))),
        )

    @cached_property
    def _state_values(self) -> StateValues:
        if not self.problem.objective.is_episodic:
            raise ValueError(
                "A task that never ends has no values. For those, use a learner such as "
                "horizon-free, with a horizon or with gamma below 1."
            )
        can_certify = self.problem.declared.can_certify and self._index.is_tabular
        certifier = self.recommendation.certifier if can_certify else None
        own = self.recommendation
        return StateValues(self.problem, own.strategies, certifier, generalises(own.fallback))

    def _warn_if_refuted(self) -> None:
        if reason := self._monitor.refuted:
            warnings.warn(f"These values are REFUTED. {reason}", NotMarkovWarning, stacklevel=4)

    def _checked_step(self, step: Any, steps_needed: int) -> int:
        step, horizon = as_count(step, "step", 0), self.problem.horizon
        if horizon is not None and step + steps_needed > horizon:
            raise ValueError(f"The steps run from 0 to {horizon - 1}, so there is no step {step}.")
        return step

    def _located(
        self, observed: Any, step: int, player: str | None
    ) -> tuple[np.ndarray, int, bool]:
        """The state of each observation or UNSEEN, their view, and whether they are a batch.

        The view is the mover's side in a turn-based game, and otherwise 0.
        """
        observed = policy_table(self.recommendation.policies[0]).shared(observed)
        if player is not None:
            side = self._players.index(as_choice(player, "player", self._players))
            return self._in_view(observed, step, side if self._turn_based else 0)
        if not self._turn_based:
            return self._in_view(observed, step, 0)
        if self._observations_tell_the_mover:
            found = [self._in_view(observed, step, view) for view in (0, 1)]
            known = [each for each in found if (each[0] != UNSEEN).any()]
            if len(known) < 2:
                return (known or found)[0]
        first, second = self._players
        raise ValueError(f"Say whose move it is: player={first!r} or {second!r}.")

    def _in_view(self, observed: Any, step: int, view: int) -> tuple[np.ndarray, int, bool]:
        index, codec = self._index, self._index.codecs[view]
        batch, states = codec.unbatch(observed), []
        for observation in [observed] if batch is None else batch:
            codec.check(observation)
            states.append(index.tables[view].get(index.key(observation, step, view), UNSEEN))
        return np.array(states, np.int64), view, batch is not None

    @cached_property
    def _observations_tell_the_mover(self) -> bool:
        """Whether the two players have never had the same observation, as in board games."""
        index = self._index
        first, second = (
            {index.split(codec, key)[0] for key in table}
            for codec, table in zip(index.codecs, index.tables, strict=True)
        )
        return index.codecs[0].space == index.codecs[1].space and first.isdisjoint(second)

    @cached_property
    def _movers(self) -> np.ndarray:
        movers = np.zeros(self.problem.num_states, np.int64)
        movers[list(self._index.tables[1].values())] = 1
        return movers

    @cached_property
    def _movers_actions(self) -> ActionSets:
        """The mover's action in each pair of a turn-based game."""
        joint = self.problem.arena.joint
        sides = np.divmod(joint.actions, self.problem.action_shape[1])
        return joint._replace(actions=np.choose(self._movers[joint.owners()], sides))

    def _by_action(
        self, numbers: np.ndarray, states: np.ndarray, view: int, fill: float
    ) -> np.ndarray:
        """Lay out a number for each pair by action: the mover's if turn-based, or else each side's."""
        problem = self.problem
        legal = self._movers_actions if self._turn_based else problem.arena.joint
        shape = [
            problem.action_shape[side] for side in ((view,) if self._turn_based else problem.sides)
        ]
        table = ByAction(legal, numbers, states, int(np.prod(shape))).dense(illegal=fill)
        return table.reshape(len(states), *shape)

    def _choosers(self, states: np.ndarray, step: int) -> list[ShownPolicy]:
        problem, codecs, strategies = (
            self.problem,
            self._index.actions,
            self.recommendation.strategies,
        )
        if self._turn_based:
            chances = product(problem.arena, *strategies).weights(problem.arena.joint, step)
            widest = max(codecs, key=lambda codec: codec.size)
            return [
                ShownPolicy(
                    "", widest, ByAction(self._movers_actions, chances, states, widest.size)
                )
            ]
        return [
            ShownPolicy(
                name, codec, ByAction(legal, strategy.weights(legal, step), states, codec.size)
            )
            for name, codec, legal, strategy in zip(
                self._players or [""], codecs, problem.arena, strategies, strict=False
            )
        ]
