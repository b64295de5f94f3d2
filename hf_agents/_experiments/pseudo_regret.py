"""Pseudo-regret: the sum of γ^t·(V*(s) - Q*(s, a)) over the steps played, in a known MDP.

It has the same mean as the regret, but never falls, and the luck of rewards and transitions is gone.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._data.counts import Batch
from hf_agents._data.states import StateIndex
from hf_agents._evaluation import gains
from hf_agents._evaluation.exact import solve
from hf_agents._planning.exact.known import KnownModel
from hf_envs._models import TabularMDP, TabularModel

_MOST_NUMBERS, _MOST_WORK = 2e7, 1e9


class PseudoRegret:
    """`gaps` has an axis of states and one of actions, and under a horizon one of steps before them."""

    def __init__(self, gaps: np.ndarray, gamma: float) -> None:
        self._gaps, self._gamma, self.total = gaps, gamma, 0.0
        self._observations = np.zeros(0, np.int64)
        if gaps.ndim == 3:  # Sums up to each step, for runs of self-loops.
            discounted = gaps * gamma ** np.arange(len(gaps))[:, None, None]
            self._gaps = np.append(0 * gaps[:1], discounted.cumsum(axis=0), axis=0)

    def add(self, states: Any, actions: Any, steps: Any, counts: Any, shares: Any = 1) -> None:
        """Each action was played in that share of a run of `counts` steps, from its step on."""
        gaps, gamma = self._gaps, self._gamma
        if gaps.ndim == 3:
            first, last = np.minimum([steps, steps + counts], len(gaps) - 1)
            self.total += float(
                np.sum(shares * (gaps[last, states, actions] - gaps[first, states, actions]))
            )
        else:
            weights = counts if gamma == 1 else gamma**steps * (1 - gamma**counts) / (1 - gamma)
            self.total += float(np.sum(shares * weights * gaps[states, actions]))

    def add_batch(self, index: StateIndex, batch: Batch) -> None:
        if len(self._observations) < index.layout.num_states:
            self._observations = np.array(index.observations(), np.int64)
        # A run of self-loops under a random policy has a row for each action, all at its first step.
        states, steps = batch.states, batch.steps
        begins = (
            (np.diff(steps, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0) | (steps == 0)
        )
        runs = begins.cumsum() - 1
        lengths = np.bincount(runs, batch.counts).astype(np.int64)[runs]
        self.add(self._observations[states], batch.actions, steps, lengths, batch.counts / lengths)


def pseudo_regret_in(model: TabularModel, endless: bool) -> PseudoRegret | None:
    """None for a game, or if a table for every step would be too large."""
    if not isinstance(model, TabularMDP):
        return None
    known = KnownModel(model)
    mdp, horizon, shape = known.mdp, model.horizon, (model.num_states, model.num_actions)

    def laid_out(gaps: np.ndarray) -> np.ndarray:
        table = np.zeros((mdp.legal.num_states, model.num_actions))
        table[mdp.legal.owners(), mdp.legal.actions] = np.fmax(gaps, 0)
        return table

    if endless:
        best = gains.solve(model)
        advantages = mdp._replace(gamma=1.0).advantages(best.bias)[0]
        return PseudoRegret(laid_out(best.gains[mdp.legal.owners()] - advantages), 1.0)
    if horizon is None or model.step_dependent:
        values = np.concatenate(list(map(solve(model).values, range(horizon or 1))))
        gaps = laid_out(-mdp.advantages(values)[0])
        return PseudoRegret(gaps.reshape(horizon, *shape) if horizon else gaps, model.gamma)
    if horizon * np.prod(shape) > _MOST_NUMBERS or horizon * (mdp.moves.nnz + 10_000) > _MOST_WORK:
        return None
    gaps, values = np.zeros((horizon, *shape)), np.zeros(model.num_states + 1)
    for step in reversed(range(horizon)):
        q = mdp.rewards + mdp.gamma * (mdp.moves @ values)
        values[:-1] = np.maximum.reduceat(q, mdp.legal.first[:-1])
        gaps[step] = laid_out(values[mdp.legal.owners()] - q)
    return PseudoRegret(gaps, model.gamma)


class Metered(gym.Wrapper):
    """Adds each step of an environment to a pseudo-regret."""

    def __init__(self, env: gym.Env, meter: PseudoRegret) -> None:
        super().__init__(env)
        self._meter = meter

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        (self._state, info), self._step = self.env.reset(**options), 0
        return self._state, info

    def step(self, action: Any) -> Any:
        self._meter.add(self._state, action, self._step, 1)
        result = self.env.step(action)
        self._state, self._step = result[0], self._step + 1
        return result
