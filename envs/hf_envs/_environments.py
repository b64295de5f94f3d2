"""Environments that play a known model, and what of it holds outside their wrappers."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from hf_envs._hooks import is_patched
from hf_envs._inputs import Range
from hf_envs._model_labels import PlayerLabels
from hf_envs._models import (
    PLAYERS,
    TabularGame,
    TabularMDP,
    TabularModel,
    model_table,
    with_horizon,
    without_costs,
)
from hf_envs._signal_wrappers import AddCost
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import (
    follows_outcomes,
    is_unaltered,
    steps_per_decision,
    time_limit,
    wrappers,
)

_RENDER_MODES = ["ansi", "human"]


class _Episode:
    """Samples a model one step at a time, as the model was when it was given."""

    def __init__(self, model: TabularModel, render_mode: str | None) -> None:
        if render_mode not in (None, *_RENDER_MODES):
            raise ValueError(f"render_mode must be one of {_RENDER_MODES}, not {render_mode!r}.")
        self.source, self.table = model, model_table(model)
        self.horizon, self.gamma, self.initial = model.horizon, model.gamma, model.initial.copy()
        self.value_range = model.value_range
        self.offsets, self.render_mode = self.table.offsets(), render_mode
        self.starts = np.cumsum(model.initial)
        self.state = self.steps = 0
        self.running, self.cost = False, 0.0

    @property
    def model(self) -> Any:
        """Return the model as it is played. If the user has since changed theirs, that is a copy."""
        source, timing = self.source, (self.horizon, self.gamma)
        if (source.horizon, source.gamma) == timing and np.array_equal(
            source.initial, self.initial
        ):
            return source
        played = copy.copy(source)
        played.horizon, played.gamma, played.initial = *timing, self.initial.copy()
        played.value_range = self.value_range
        return played

    @property
    def observation(self) -> np.int64:
        return np.int64(self.state % len(self.starts))

    def info(self, side: int) -> dict[str, Any]:
        legal = self.table.legal
        return {"action_mask": legal[side][self.state].astype(np.int8)} if legal else {}

    def reset(self, rng: np.random.Generator) -> None:
        self.state = int(self.starts.searchsorted(rng.random() * self.starts[-1], "right"))
        self.steps, self.running = 0, True
        self._show()

    def step(self, actions: tuple[Any, Any], rng: np.random.Generator) -> tuple[float, bool, bool]:
        if not self.running:
            raise gym.error.ResetNeeded("No episode is running. Call reset() before step().")
        pair, outcomes = self.state, self.table.outcomes
        for action, size in zip(actions, self.table.action_shape, strict=True):
            if not (action == int(action) and 0 <= action < size):
                raise ValueError(f"The action must be from 0 to {size - 1}, not {action!r}.")
            pair = pair * size + int(action)
        row, last = self.offsets[pair], self.offsets[pair + 1] - 1
        if row > last:
            offered = [np.flatnonzero(mask[self.state]).tolist() for mask in self.table.masks()]
            played = " and ".join(map(str, actions[: len(offered)]))
            raise ValueError(
                f"Playing {played} is illegal in state {self.observation}. Choose from "
                f"{' and '.join(map(str, offered))}, which info['action_mask'] flags; predict "
                "takes it as action_masks=."
            )
        draw = rng.random()
        while row < last and (draw := draw - outcomes.probabilities[row]) >= 0:
            row += 1
        reward = outcomes.rewards[row]
        if outcomes.spreads[row]:
            reward += outcomes.spreads[row] * rng.uniform(-1, 1)
        self.state, self.steps = int(outcomes.successors[row]), self.steps + 1
        terminated, self.cost = bool(outcomes.terminated[row]), outcomes.costs[row]
        truncated = self.steps == self.horizon and not terminated
        self.running = not (terminated or truncated)
        self._show()
        return float(reward), terminated, truncated

    def render(self) -> str | None:
        return self.table.draw(int(self.observation)) if self.render_mode == "ansi" else None

    def _show(self) -> None:
        if self.render_mode == "human":
            print(self.table.draw(int(self.observation)))


class TabularEnv(gym.Env):
    """Plays a `TabularMDP`. State i is the observation `np.int64(i)`.

    If the model forbids actions, `info["action_mask"]` flags the legal ones. If it has costs, each
    step's is `info["cost"]`.
    """

    metadata = {"render_modes": _RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(self, mdp: TabularMDP, render_mode: str | None = None) -> None:
        if not isinstance(mdp, TabularMDP):
            raise TypeError(f"TabularEnv plays a TabularMDP, not {mdp!r}. See TabularGameEnv.")
        self.render_mode = render_mode
        self.observation_space = spaces.Discrete(mdp.num_states)
        self.action_space = spaces.Discrete(mdp.num_actions)
        self.reward_range: Range | None = mdp.reward_range
        self._time_limit = mdp.horizon
        self._episode = _Episode(mdp, render_mode)

    @property
    def model(self) -> TabularMDP:
        """The model that is played. To play another model, make another environment."""
        return self._episode.model

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.int64, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode.reset(self.np_random)
        return self._episode.observation, self._episode.info(0)

    def step(self, action: Any) -> tuple[np.int64, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated = self._episode.step((action, 0), self.np_random)
        info = self._episode.info(0)
        if self._episode.table.has_costs:
            info["cost"] = float(self._episode.cost)
        return self._episode.observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return self._episode.render()


class TabularGameEnv(ParallelEnv):
    """Plays a `TabularGame`. Both players observe state i as `np.int64(i)`."""

    metadata = {"name": "tabular_game", "render_modes": _RENDER_MODES}  # noqa: RUF012

    def __init__(self, game: TabularGame, render_mode: str | None = None) -> None:
        if not isinstance(game, TabularGame):
            raise TypeError(f"TabularGameEnv plays a TabularGame, not {game!r}. See TabularEnv.")
        self.render_mode = render_mode
        self.possible_agents = list(PLAYERS)
        self.agents: list[str] = []
        self.state_space: spaces.Discrete = spaces.Discrete(game.num_states)
        self.observation_spaces = {player: spaces.Discrete(game.num_states) for player in PLAYERS}
        self.action_spaces = dict(zip(PLAYERS, map(spaces.Discrete, game.num_actions), strict=True))
        self.reward_range: Range | None = game.reward_range
        self._time_limit = game.horizon
        self._episode = _Episode(game, render_mode)
        self._rng, _ = seeding.np_random()

    @property
    def model(self) -> TabularGame:
        """The model that is played. To play another model, make another environment."""
        return self._episode.model

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> Any:
        return self._episode.observation

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng, _ = seeding.np_random(seed)
        self._episode.reset(self._rng)
        self.agents = list(PLAYERS)
        return dict.fromkeys(PLAYERS, self.state()), self._infos()

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        first, second = PLAYERS
        moves = actions[first], actions[second]
        reward, terminated, truncated = self._episode.step(moves, self._rng)
        if terminated or truncated:
            self.agents = []
        return (
            dict.fromkeys(PLAYERS, self.state()),
            {first: reward, second: -reward},
            dict.fromkeys(PLAYERS, terminated),
            dict.fromkeys(PLAYERS, truncated),
            self._infos(),
        )

    def render(self) -> str | None:
        return self._episode.render()

    def _infos(self) -> dict[str, dict[str, Any]]:
        return {player: self._episode.info(side) for side, player in enumerate(PLAYERS)}


_ORIGINAL_METHODS = {cls: (cls.step, cls.reset) for cls in (TabularEnv, TabularGameEnv)}


def is_tabular_env(env: Any) -> bool:
    """Return whether `env` follows a model, as an unaltered `TabularEnv` or `TabularGameEnv`."""
    core = type(getattr(env, "unwrapped", None))
    return (
        core in _ORIGINAL_METHODS
        and _ORIGINAL_METHODS[core] == (core.step, core.reset)  # type: ignore[attr-defined]
        and is_unaltered(env)
        and not any(map(is_patched, (*wrappers(env), env.unwrapped)))
    )


def model_of(env: Any) -> TabularMDP | TabularGame | None:
    """The model of `env` as wrapped, or None if it has none or a wrapper may have changed it."""
    if isinstance(env, str):
        raise TypeError(
            f"model_of takes an environment, such as gymnasium.make({env!r}), not an id."
        )
    if is_tabular_env(env):
        model: TabularMDP | TabularGame = env.unwrapped.model
        if any(isinstance(each, AddCost) for each in wrappers(env)):
            model = without_costs(model)
        # With a discount, truncation resets the environment but is not terminal.
        if model.horizon is None and model.gamma < 1:
            return model
        return with_horizon(model, time_limit(env))
    if isinstance(env, gym.Env) and follows_outcomes(env):
        return TabularMDP.from_gymnasium(env)
    return None


def play(model: TabularModel, render_mode: str | None = None) -> TabularEnv | TabularGameEnv:
    """Return the environment that plays an MDP or a game."""
    if isinstance(model, TabularMDP):
        return TabularEnv(model, render_mode)
    assert isinstance(model, TabularGame)
    return TabularGameEnv(model, render_mode)


class ModelFacts(NamedTuple):
    """What a model declares about its task. The defaults describe an environment with no model.

    Attributes:
        gamma: None if a wrapper repeats actions, since no one discount then follows from the model's.
        labels: The labels of each player. Those that a wrapper has replaced are left empty.
    """

    gamma: float | None = 1.0
    has_horizon: bool = False
    step_dependent: bool = False
    labels: tuple[PlayerLabels, ...] = ()


def facts_of_model(model: TabularModel) -> ModelFacts:
    facts = ModelFacts(model.gamma, model.horizon is not None, model.step_dependent)
    if (labels := model_table(model).labels) is None:
        return facts
    players = (PlayerLabels(labels.states, actions, model.terminal) for actions in labels.actions)
    return facts._replace(labels=tuple(players))


def model_facts(env: Any) -> ModelFacts:
    """Return what still holds of a model in the environment that wraps or vectorises it."""
    core = env.unwrapped
    if isinstance(core, TabularEnv | TabularGameEnv):
        facts = facts_of_model(core.model)
    elif hasattr(core, "num_envs"):
        facts = next(iter(ask_sub_envs(env, model_facts)), ModelFacts())
    else:  # An environment that is made from a model's may pass them on.
        facts = getattr(core, "_model_facts", ModelFacts())
    for wrapper in wrappers(env):
        if steps_per_decision(wrapper) > 1 and facts.gamma != 1:
            facts = facts._replace(gamma=None)
        labels = tuple(_labels_outside(wrapper, each) for each in facts.labels)
        facts = facts._replace(labels=labels)
    return facts


def _labels_outside(wrapper: Any, labels: PlayerLabels) -> PlayerLabels:
    """Return the labels that apply outside a wrapper. They name the numbers of a space that it keeps."""
    if _resizes(wrapper, "observation", labels.states):
        labels = labels._replace(states=())
    if _resizes(wrapper, "action", labels.actions):
        labels = labels._replace(actions=())
    return labels


def _resizes(wrapper: Any, role: str, labels: Sequence[Any]) -> bool:
    single = "single_" if isinstance(wrapper, gym.vector.VectorEnv) else ""
    space = getattr(wrapper, f"{single}{role}_space")  # In a game, this is a method.
    return len(labels) > 0 and not (callable(space) or space == gym.spaces.Discrete(len(labels)))
