"""Anyone's policy, as something that can be played: a table, a function, or an object with `predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hf_agents._core.policy import Policy, policy_table
from hf_agents._core.policy_arrays import read_table
from hf_agents._core.policy_table import sampled
from hf_envs._spaces import Codec

_QUERIES = 32


def unwrapped_policy(policy: Any, num_actions: int | None = None) -> Any:
    """An agent's policy, a table as a `Policy`, or a black box as it is."""
    if isinstance(own := getattr(policy, "policy", None), Policy | dict):
        return own
    if isinstance(policy, np.ndarray | list | tuple):
        return Policy(read_table(policy, num_actions=num_actions))
    return policy


class Actor:
    """Plays one episode at a time. A function may return an action, or probabilities of all."""

    def __init__(self, policy: Any, actions: Codec) -> None:
        self.policy, self._actions = unwrapped_policy(policy, actions.size), actions
        if not (callable(self.policy) or hasattr(self.policy, "predict")):
            raise TypeError(
                "A policy is a Policy, an agent, a table of probabilities, a function of the "
                f"observation, or an object with predict(), not {policy!r}."
            )
        self.table = policy_table(self.policy) if isinstance(self.policy, Policy) else None
        if self.table and self.table.num_actions != actions.size:
            raise ValueError(
                f"The policy has {self.table.num_actions} actions, but the environment has "
                f"{actions.size}."
            )
        self.memory: Any = None

    @property
    def heeds_info_masks(self) -> bool:
        """A mask in `info` may be mere advice. It binds only a policy that was learned with it."""
        return self.table is not None and bool((self.table.legal.widths < self._actions.size).any())

    def probabilities(self, observation: Any, step: int, mask: Any = None) -> np.ndarray:
        if self.table:
            return self.table.probabilities(self.table.shared(observation), step, mask)
        answer = self._ask(observation, step)
        size = self._actions.size
        if self._actions.is_scalar and isinstance(answer, tuple) and not np.isscalar(answer[-1]):
            raise TypeError(
                f"The policy returned {answer!r}, which is not an action. Return predict(...)[0], "
                "or pass the agent itself."
            )
        if self._actions.is_scalar and np.shape(answer) == (size,) and size > 1:
            return Policy([answer]).probabilities(0)
        rank = self._actions.rank(np.reshape(answer, ()) if self._actions.is_scalar else answer)
        return np.eye(1, size, rank)[0]

    def _ask(self, observation: Any, step: int) -> Any:
        if not hasattr(self.policy, "predict"):
            return self.policy(observation)
        state, starting = None if step == 0 else self.memory, np.array([step == 0])
        answer, self.memory = self.policy.predict(
            observation, state=state, episode_start=starting, deterministic=True
        )
        return answer

    def act(
        self, observation: Any, step: int, uniform: Callable[[], float], mask: Any = None
    ) -> Any:
        return self._actions.unrank(sampled(self.probabilities(observation, step, mask), uniform()))

    def table_row(self, observation: Any) -> np.ndarray:
        """The probabilities of a black box, which must not be random or remember anything."""
        rows = np.array([self.probabilities(observation, 0) for _ in range(_QUERIES)])
        if self.memory is not None or (rows != rows[0]).any():
            raise ValueError(
                "In a game, a policy must be known in full, and this one is random or has a state. "
                "Pass a table, or a function that returns the probability of each action."
            )
        return rows[0]
