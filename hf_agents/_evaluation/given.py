"""Puts a user's policy into the forms that a certificate needs."""

from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._evaluation.actors import Actor
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_agents._sources.environments.adapter import Adapter, GymAdapter

_QUERIES = 32  # How often a function in a game must give the same answer.


class WithPolicy(gym.ActionWrapper):
    """An environment with a black-box policy built in, and so with only one action.

    The result is a Markov chain even if the policy is random.
    """

    def __init__(self, adapter: GymAdapter, actor: Actor, rng: np.random.Generator) -> None:
        super().__init__(adapter.env)
        self.action_space = gym.spaces.Discrete(1)
        self._adapter, self._actor, self._rng = adapter, actor, rng

    def action_masks(self) -> list[bool]:
        return [True]

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._seen, self._step = self.env.reset(**options), 0
        return self._seen

    def step(self, action: Any) -> Any:
        observation, _, (legal, _) = self._adapter.observe(*self._seen)
        rank = self._actor.act(observation, self._step, self._rng.random, legal)
        result = self.env.step(self._actor.actions.unrank(rank))
        if self._actor.black_box.memory is not None:
            raise ValueError(
                "This policy has a state, so only its returns count. Declare return_range."
            )
        self._seen, self._step = (result[0], result[4]), self._step + 1
        return result


class GivenStrategies:
    """Each side's given policy on the states discovered so far."""

    def __init__(self, problem: Problem, adapter: Adapter, actors: list[Actor]) -> None:
        self._problem, self._adapter, self._actors = problem, adapter, actors
        self._rows: list[list[Any]] = [[] for _ in actors]
        self._observations: list[Any] = []

    def __call__(self) -> list[Strategy]:
        if len(self._observations) < self._problem.num_states:
            self._observations = self._problem.index.observations()
        trivial = Strategy.trivial(self._problem.num_states)
        return [*map(self._strategy, range(len(self._actors))), trivial, trivial][:2]

    def _strategy(self, side: int) -> Strategy:
        actor, rows, legal = self._actors[side], self._rows[side], self._problem.arena[side]
        rows += [self._row(side, state) for state in range(len(rows), legal.num_states)]
        if actor.table:
            states = np.array([UNSEEN if r is None else r for r in rows], np.int64)
            if self._problem.objective.step_dependent:
                return actor.table.on_layers(legal, states, self._problem.index.layers())
            return actor.table.on(legal, states)
        size = self._problem.action_shape[side]
        table = [np.ones(size) / size if row is None else row for row in rows]
        return policy_table(Policy(table or [[1]])).on(legal)

    def _row(self, side: int, state: int) -> Any:
        """A table's row number for the state, a black box's probabilities, or None with no move."""
        if self._adapter.locator.has_no_move(state, side):
            return None
        actor, observation = self._actors[side], self._observations[state]
        legal = self._problem.layout.legal(state, side)
        if actor.table:
            observation = actor.table.shared(observation)
            if len(legal) < actor.actions.size:
                index = self._problem.index
                actor.require_legal(
                    observation, legal, index.layers()[state] if index.steps else None
                )
            return actor.table.state(observation)
        row = actor.fixed_row(self._adapter.for_policy(observation), _QUERIES, tuple(legal))
        actor.require_within(row.nonzero()[0], legal, observation)
        return row
