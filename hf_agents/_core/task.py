"""What a learner is told about its problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_agents._core.counts import Counts
from hf_agents._core.layout import Menus
from hf_agents._core.policy import Policy
from hf_agents._core.states import StateIndex
from hf_agents._core.strategy import Strategy
from hf_envs._inputs import Range
from hf_envs._spaces import hashable

JOINT = 2  # Beside sides 0 and 1: both together.


@dataclass(eq=False)
class Task:
    """Sizes and declared bounds. States are numbered from 0 as they are discovered.

    Attributes:
        kind: "mdp", "game" or "endless".
        horizon: The steps in an episode, or None if endless.
        reward_range, value_range: As declared, or None.
        delta: The probability with which a guarantee may fail.
        generative: Whether the environment can be sampled at any state, with `Plan.samples`.
    """

    kind: str
    horizon: int | None
    reward_range: Range | None
    value_range: Range | None
    delta: float
    generative: bool
    _index: StateIndex
    _counts: Counts  # Of all that was played; the built-in learners share them with the agent.
    _omitted: np.ndarray | None = None  # The pairs that an earlier exploration left out.

    @property
    def num_states(self) -> int:
        """How many states have been discovered."""
        return self._index.layout.num_states

    @property
    def max_states(self) -> int:
        """How many there can ever be."""
        return min(self._index.declared_states, self._index.max_states + 1)

    @property
    def action_shape(self) -> tuple[int, int]:
        """The actions (A, B) of the maximiser and the minimiser. B is 1 outside games."""
        return self._index.layout.action_shape

    @property
    def num_actions(self) -> int:
        """The joint actions, A × B."""
        return self.action_shape[0] * self.action_shape[1]

    @property
    def visits(self) -> np.ndarray:
        """How often each pair has been played."""
        return self._counts.visits.copy()

    def legal_actions(self, state: int) -> list[int]:
        """The joint actions that `state` allows. A policy's weight on the others is ignored."""
        return self._index.layout.legal(state, JOINT)

    def pair(self, state: int, action: int) -> int:
        """The number of a state and a legal joint action; state × actions + action if unmasked."""
        return self._index.layout.first_pair[state] + self.legal_actions(state).index(action)

    @property
    def _menus(self) -> Menus:
        return self._index.layout.menus()

    @property
    def _steps(self) -> int:
        """The horizon, for learners that suit only tasks with one."""
        assert self.horizon is not None
        return self.horizon

    def _pair_names(self) -> list[tuple[Any, Any]]:
        """Each pair as users know it: (observation, action), with two actions in a game."""
        observations, menu = list(map(hashable, self._index.observations())), self._menus.joint
        names = []
        for state, joint in zip(menu.owners().tolist(), menu.actions.tolist(), strict=True):
            ranks = divmod(joint, self.action_shape[1])
            actions = [
                hashable(c.unrank(r)) for c, r in zip(self._index.actions, ranks, strict=False)
            ]
            names.append((observations[state], tuple(actions) if actions[1:] else actions[0]))
        return names

    def _require_generative(self) -> None:
        if not self.generative:
            raise ValueError(
                "generative=True needs an environment that can be sampled at any state, a "
                "TabularEnv or a TabularGameEnv. Pass TabularEnv(TabularMDP.from_gymnasium(env)), "
                "or leave the option out."
            )

    def _policy(self, strategy: Strategy, side: int = JOINT) -> Policy:
        """A strategy over the first states of the current menus, as a policy."""
        menu = self._menus[side].head(strategy.choices.shape[1])
        size = (*self.action_shape, self.num_actions)[side]
        return Policy._of(strategy, menu, size, self.horizon, uniform_unseen=self.kind == "game")

    def _recommendation(self, *strategies: Strategy) -> Policy | tuple[Policy, Policy]:
        """What `Learner.recommend` returns, from a strategy for each side that has a choice."""
        first = self._policy(strategies[0], 0)
        return (first, self._policy(strategies[1], 1)) if self.kind == "game" else first
