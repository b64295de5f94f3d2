"""Anyone's policy, as something that can be played: a table, a function, or an object with `predict`."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hf_agents._core.policy import Policy, policy_table
from hf_agents._core.policy_arrays import read_table
from hf_agents._core.policy_table import sampled
from hf_agents._core.relabelling import for_actions
from hf_agents._core.strategy import UNSEEN
from hf_envs._masks import Legal, MaskReader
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

    def __init__(self, policy: Any, actions: Codec, lenient: bool = False) -> None:
        self.policy, self.actions = unwrapped_policy(policy, actions.size), actions
        self._lenient = lenient  # Whether a table's illegal move draws a warning, not an error.
        if not (callable(self.policy) or hasattr(self.policy, "predict")):
            raise TypeError(
                "A policy is a Policy, an agent, a table of probabilities, a function of the "
                f"observation, or an object with predict(), not {policy!r}."
            )
        self.table = policy_table(self.policy) if isinstance(self.policy, Policy) else None
        self.table = self.table and for_actions(self.table, actions)
        if self.table and self.table.num_actions != actions.size:
            raise ValueError(
                f"The policy has {self.table.num_actions} actions, but the environment has "
                f"{actions.size}."
            )
        self.memory: Any = None
        self.queries = _QUERIES  # How often `table_row` asks.

    def select_masks(self, reader: MaskReader) -> None:
        """Outside games a mask may be mere advice. It binds only a policy that was learned with it."""
        table = self.table
        reader.heeds_observation = table is not None
        reader.heeds_info = table is not None and table.was_masked

    def probabilities(self, observation: Any, step: int, legal: Legal | None = None) -> np.ndarray:
        """A table keeps to `legal` where it knows no better. A black box plays as it pleases."""
        if self.table:
            observation = self.table.shared(observation)
            if legal and len(legal) < self.actions.size:
                self.require_legal(observation, legal, step)
            return self.table.probabilities(observation, step, legal)
        answer = self._ask(observation, step)
        size = self.actions.size
        if self.actions.is_scalar and isinstance(answer, tuple) and not np.isscalar(answer[-1]):
            raise TypeError(
                f"The policy returned {answer!r}, which is not an action. Return predict(...)[0], "
                "or pass the agent itself."
            )
        if self.actions.is_scalar and np.shape(answer) == (size,) and size > 1:
            return Policy([answer]).probabilities(0)
        rank = self.actions.rank(np.reshape(answer, ()) if self.actions.is_scalar else answer)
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
        self, observation: Any, step: int, uniform: Callable[[], float], legal: Legal | None = None
    ) -> int:
        """The rank of an action."""
        return sampled(self.probabilities(observation, step, legal), uniform())

    def require_legal(
        self, observation: Any, legal: Sequence[int], step: int | None = None
    ) -> None:
        """Of a table, at one step or at all."""
        assert self.table
        if (state := self.table.state(observation)) != UNSEEN:
            self.require_within(self.table.support(state, step), legal, observation)

    def require_within(self, played: Iterable[int], legal: Sequence[int], observation: Any) -> None:
        """Mending an illegal move in silence would pass another policy off as this one."""
        if illegal := set(played).difference(legal):
            if self._lenient:
                warnings.warn(
                    "The policy's illegal moves are replaced by legal ones.", stacklevel=2
                )
                return
            action = self.actions.unrank(int(min(illegal)))
            raise ValueError(
                f"The policy plays the illegal action {action!r} at {observation!r}. Give no "
                "probability to an action that the mask forbids."
            )

    def table_row(self, observation: Any) -> np.ndarray:
        """The probabilities of a black box, which must not be random or remember anything."""
        rows = np.array([self.probabilities(observation, 0) for _ in range(self.queries)])
        if self.memory is not None or (rows != rows[0]).any():
            raise ValueError(
                "Here a policy must be known in full, and this one is random or has a state. "
                "Pass a table, or a function that returns the probability of each action."
            )
        return rows[0]
