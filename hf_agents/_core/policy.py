"""Policies: values that map an observation and a step to action probabilities."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from hf_agents._core import archive
from hf_agents._core.layout import Menu, check_menu
from hf_agents._core.states import pack_keys, unpack_keys
from hf_agents._core.strategy import Strategy, check_strategy, transferred
from hf_envs._inputs import as_count
from hf_envs._spaces import Codec, Key, action_mask, build_space, describe_space, legal_ranks


class Binding(NamedTuple):
    """What ties a policy's states and actions to an environment's."""

    observations: Codec
    states: Mapping[Key, int]
    actions: Codec


class Policy:
    """Action probabilities for each observation and step.

    Args:
        table: Probabilities of shape (S, A), or (H, S, A) if they depend on the step. Row i is
            for observation i.
    """

    def __init__(self, table: Any) -> None:
        weights = _read_table(table)
        steps, num_states, num_actions = weights.shape
        menu = Menu.full(num_states, num_actions)
        strategy = Strategy.mixed(weights.reshape(steps, -1), menu)
        self._set(strategy, menu, num_actions, steps if np.ndim(table) == 3 else None, True)

    def _set(
        self,
        strategy: Strategy,
        menu: Menu,
        num_actions: int,
        horizon: int | None,
        uniform_unseen: bool,
    ) -> None:
        self._strategy = strategy
        self._menu = menu
        self._num_actions = num_actions
        self._horizon = horizon
        self._uniform_unseen = uniform_unseen
        self._timeless = strategy.choices[0]  # Played when the step is unknown or past the horizon.
        self._binding: Binding | None = None
        self._rng: np.random.Generator | None = None

    @classmethod
    def _of(
        cls,
        strategy: Strategy,
        menu: Menu,
        num_actions: int,
        horizon: int | None = None,
        uniform_unseen: bool = True,
    ) -> Self:
        policy = cls.__new__(cls)
        policy._set(strategy, menu, num_actions, horizon, uniform_unseen)
        return policy

    def _bound(self, binding: Binding, rng: np.random.Generator | None = None) -> Self:
        policy = copy.copy(self)
        policy._binding, policy._rng = binding, rng
        return policy

    def _on(self, menu: Menu, rows: np.ndarray | None = None) -> Strategy:
        """This policy's choices from `menu`, whose state s is `rows[s]` here, by default s."""
        if rows is None:
            if menu.equals(self._menu):
                return self._strategy
            rows = np.arange(menu.num_states)
        rows = np.where(rows < self._menu.num_states, rows, -1)
        return transferred(self._strategy, self._menu, rows, menu, self._uniform_unseen)

    @property
    def _spaces(self) -> Binding:
        if self._binding is None:
            size = self._menu.num_states
            self._binding = Binding(
                Codec(spaces.Discrete(size)),
                {state: state for state in range(size)},
                Codec(spaces.Discrete(self._num_actions), "action"),
            )
        return self._binding

    @property
    def is_stationary(self) -> bool:
        """Whether the probabilities are the same at every step."""
        return len(self._strategy.starts) == 1

    def probabilities(self, observation: Any, step: int = 0) -> np.ndarray:
        """The probability of each action at `step`, which counts from 0."""
        return self._probabilities(self._shared(observation), as_count(step, "step", 0), None)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray]]:
        """Choose an action for one observation, or for each of a batch, as Stable-Baselines3 does.

        Pass the returned state back in: it counts the steps. `episode_start` resets the count.
        With neither, the policy plays one table that suits every step.

        A policy never explores, and its bounds hold for the probabilities as they are. So a mixed
        choice is sampled whatever `deterministic` says.
        """
        observation = self._shared(observation)
        batch = self._spaces.observations.unbatch(observation)
        size = 1 if batch is None else len(batch)
        if isinstance(state, bool | int):
            raise TypeError(
                f"state must be None or what predict last returned, not {state!r}. "
                "Pass deterministic= by name."
            )
        steps = np.zeros(size, np.int64) if state is None else np.ravel(state[0])
        if len(steps) != size:
            raise ValueError(f"state counts {len(steps)} episodes, but {size} were observed.")
        if episode_start is not None:
            steps = np.where(np.ravel(episode_start), 0, steps)
        known = [None] * size if state is None and episode_start is None else steps.tolist()
        if batch is None:
            return self._act(observation, known[0], action_masks), (steps + 1,)
        masks = [None] * size if action_masks is None else np.reshape(action_masks, (size, -1))
        actions = list(map(self._act, batch, known, masks))
        return self._spaces.actions.batch(actions), (steps + 1,)

    def _shared(self, observation: Any) -> Any:
        """The players of a tabular game all observe the state, so one of them speaks for all."""
        if isinstance(observation, Mapping) and self._spaces.observations.is_scalar:
            views = list(observation.values())
            if views and all(np.array_equal(view, views[0]) for view in views):
                return views[0]
        return observation

    def _act(self, observation: Any, step: int | None, mask: Any) -> Any:
        probabilities = self._probabilities(observation, step, mask)
        rank = int(probabilities.argmax())
        if probabilities[rank] < 1:
            self._rng = self._rng or np.random.default_rng()
            cumulative = probabilities.cumsum()
            rank = int(cumulative.searchsorted(self._rng.random() * cumulative[-1], "right"))
        actions = self._spaces.actions
        return np.int64(actions.unrank(rank)) if actions.is_scalar else actions.unrank(rank)

    def _probabilities(self, observation: Any, step: int | None, mask: Any) -> np.ndarray:
        observations, states, actions = self._spaces
        observations.check(observation)
        state = states.get(observations.key(observation), self._menu.num_states)
        probabilities = np.zeros(self._num_actions)
        if state < self._menu.num_states:
            offered = self._menu.actions[self._menu.first[state] : self._menu.first[state + 1]]
            choice = int(self._row(step)[state])
            if choice >= 0:
                probabilities[offered[choice]] = 1
            else:
                probabilities[offered] = self._strategy.mixtures[~choice : ~choice + len(offered)]
            if mask is None and not isinstance(observation, Mapping):
                return probabilities
        legal = legal_ranks(action_mask(observation, {}) if mask is None else mask, actions)
        if len(legal) == 0:
            raise ValueError("The action mask allows no action. Is it this player's turn?")
        allowed = np.zeros(self._num_actions)
        allowed[legal] = probabilities[legal]
        if not allowed.any():
            allowed[legal if self._uniform_unseen else legal[0]] = 1
        return allowed / allowed.sum()

    def _row(self, step: int | None) -> np.ndarray:
        if step is None or (self._horizon is not None and step >= self._horizon):
            return self._timeless
        return self._strategy.choices[self._strategy.run_at(step)]

    def save(self, path: archive.PathLike) -> None:
        """Write the policy alone; `.zip` is added to a path without a suffix."""
        archive.write(path, "Policy", self._state_dict())

    @classmethod
    def load(cls, path: archive.PathLike) -> Self:
        """Read a file that `Policy.save` wrote. No code in it is run."""
        _, content = archive.read(path, "Policy")
        with archive.refusing_damage(path):
            return cls._from_state_dict(content)

    def _state_dict(self) -> dict[str, Any]:
        observations, states, actions = self._spaces
        covered = {key: state for key, state in states.items() if state < self._menu.num_states}
        return {
            "observation_space": describe_space(observations.space),
            "action_space": describe_space(actions.space),
            "observations": pack_keys(covered),
            "menu": self._menu._asdict(),
            "strategy": self._strategy._asdict(),
            "timeless": self._timeless,
            "horizon": self._horizon,
            "uniform_unseen": self._uniform_unseen,
        }

    @classmethod
    def _from_state_dict(cls, state: dict[str, Any]) -> Self:
        observations = Codec(build_space(state["observation_space"]))
        actions = Codec(build_space(state["action_space"]), "action")
        menu, strategy = Menu(**state["menu"]), Strategy(**state["strategy"])
        check_menu(menu, actions.size)
        check_strategy(strategy, menu)
        check_strategy(strategy.holding(state["timeless"]), menu)
        policy = cls._of(strategy, menu, actions.size, state["horizon"], state["uniform_unseen"])
        policy._timeless = state["timeless"]
        states = unpack_keys(state["observations"], observations)
        return policy._bound(Binding(observations, states, actions))

    def __repr__(self) -> str:
        sizes = f"{self._menu.num_states} states, {self._num_actions} actions"
        return f"<Policy: {sizes}, {len(self._strategy.starts)} runs of steps>"


def _read_table(table: Any) -> np.ndarray:
    """Probabilities of shape (H, S, A)."""
    if callable(table) or hasattr(table, "predict"):
        raise TypeError(
            f"Expected a Policy or a table of probabilities, not a {type(table).__name__}. For an "
            "agent, pass agent.policy; certify() can bound the value of a function."
        )
    try:
        weights = np.array(table, float)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    if weights.ndim not in (2, 3) or weights.size == 0:
        raise ValueError(
            "A policy's table must hold probabilities of shape (states, actions) or (steps, states, "
            "actions). For one action in each state, pass np.eye(num_actions)[actions]."
        )
    totals = weights.sum(axis=-1, keepdims=True)
    faulty = ~((weights >= 0).all(axis=-1) & (np.abs(totals[..., 0] - 1) <= 1e-6))
    if faulty.any():
        row = tuple(np.argwhere(faulty)[0].tolist())
        raise ValueError(
            f"Row {list(row)} of the policy's table is {weights[row]}. Make each row "
            "probabilities that are at least 0 and sum to 1."
        )
    return (weights / totals).reshape(-1, *weights.shape[-2:])
