"""A solution's state values and Q-values, in the model's own shapes, computed on request."""

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._planning.exact.answer import Answer
from hf_agents._planning.exact.known import KnownModel
from hf_envs._inputs import as_count
from hf_envs._labels import hashable


class ValueTables:
    """The tables of an optimum, or of a best response by the side `replying`.

    A best response's values are that side's own returns, and its Q-values cover its own actions alone.
    """

    def __init__(
        self, known: KnownModel, answer: Answer, replying: int | None = None, sign: int = 1
    ) -> None:
        self._solver, self._arena, self._answer = known.solver, known.arena, answer
        self._horizon, self._size = known.model.horizon, known.model.num_states
        self._unrolled, self._actions = known.model.step_dependent, known.table.actions
        self._replying, self._sign = replying, sign
        self._labels, self.terminal = known.model.states, known.model.terminal
        self._latest: dict[int, np.ndarray] = {}

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self._labels)}

    def number_of(self, label: Any) -> int:
        for form in (
            lambda: label,
            lambda: hashable(label),
        ):  # A list or an array stands for a tuple.
            with contextlib.suppress(KeyError, TypeError):
                return self._numbers[form()]
        raise ValueError(
            f"The model has no state {label!r:.200}. Its states are those that can be reached, such as "
            f"{self._labels[0]!r:.200}; see model.states."
        )

    def values(self, step: int) -> np.ndarray:
        step = self._checked(step, 0)
        if step == self._horizon:
            return np.zeros(self._size)
        return self._of_step(self._all_values(step), step)

    def q_values(self, step: int) -> np.ndarray:
        step, side, arena = self._checked(step, 1), self._replying, self._arena
        mdp, actions = self._solver.mdp, self._actions
        if side is not None:
            fixed = self._answer.strategies[1 - side].weights(arena[1 - side], step)
            mdp, actions = mdp.against(arena, side, fixed), (actions[side],)
        q = mdp.rewards + mdp.gamma * (mdp.moves @ np.append(self._all_values(step + 1), 0))
        table = np.full((mdp.legal.num_states, np.prod(actions)), np.nan)
        table[mdp.legal.owners(), mdp.legal.actions] = q
        return self._of_step(table, step).reshape(self._size, *actions)

    def _all_values(self, step: int) -> np.ndarray:
        step *= not self._unrolled  # An unrolled state has its step in it.
        if step not in self._latest:
            self._latest = {step: self._answer.values(step)}
        return self._latest[step]

    def _of_step(self, table: np.ndarray, step: int) -> np.ndarray:
        return self._sign * table[step * self._size * self._unrolled :][: self._size] + 0.0

    def _checked(self, step: int, steps_needed: int) -> int:
        step = as_count(step, "step", 0)
        if self._horizon is not None and step + steps_needed > self._horizon:
            raise ValueError(
                f"The steps run from 0 to {self._horizon - 1}, so there is no step {step}."
            )
        return step
