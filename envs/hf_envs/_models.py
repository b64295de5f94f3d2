"""Known models: MDPs and two-player zero-sum games, stored sparsely."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, TypeVar

import gymnasium as gym
import numpy as np

from hf_envs import _outcomes
from hf_envs._inputs import Range, as_choice, as_horizon, as_number, as_range
from hf_envs._outcomes import Outcomes
from hf_envs._spaces import Codec, omitted_keys
from hf_envs._wrapping import exposes_outcomes, time_limit

PLAYERS = ("player_0", "player_1")

_NOISES = {"bernoulli": _outcomes.with_bernoulli_noise, "uniform": _outcomes.with_uniform_noise}


class ModelTable(NamedTuple):
    """A model as the planners and the simulators read it."""

    outcomes: Outcomes
    num_states: int
    actions: tuple[int, ...]  # How many each player has.
    draw: Callable[[int], str] = "state {}".format

    @property
    def action_shape(self) -> tuple[int, int]:
        return self.actions[0], math.prod(self.actions[1:])

    @property
    def width(self) -> int:
        return math.prod(self.actions)

    def offsets(self) -> np.ndarray:
        """Pair p has the outcomes `offsets[p]:offsets[p + 1]`."""
        return np.searchsorted(self.outcomes.pairs, np.arange(self.num_states * self.width + 1))


class TabularModel:
    """What MDPs and games share. An MDP is a game whose second player has one action.

    Args:
        transitions: Probabilities of shape (S, A, S), or (S, A, B, S) for a game; or a SciPy
            sparse matrix with one row for each state and action.
        rewards: Of shape (S, A) or (S, A, S), with B after A in a game.
        horizon: The steps in an episode, or None for a task that never ends.
        initial: The start state, or a probability for each state.
        terminal: States whose entry ends the episode. Their own rows are ignored.
        reward_range: Bounds on one reward. By default, the least and the greatest.
        value_range: Bounds on the expected sum of the remaining rewards, under any policy.
    """

    _players = 1

    num_states: int
    horizon: int | None
    initial: np.ndarray
    terminal: np.ndarray
    reward_range: Range
    value_range: Range | None

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        horizon: int | None,
        *,
        initial: Any = 0,
        terminal: Any = (),
        reward_range: Range | None = None,
        value_range: Range | None = None,
    ) -> None:
        if not isinstance(transitions, ModelTable):
            transitions = ModelTable(*_outcomes.read_arrays(transitions, rewards, self._players))
        self._table, self.num_states = transitions, transitions.num_states
        self.horizon = None if horizon is None else as_horizon(horizon)
        self.initial = _start_distribution(initial, self.num_states)
        self.terminal = _state_list(terminal, self.num_states, "terminal")
        self.value_range = as_range(value_range, "value_range")
        self._set_outcomes(self._absorbing(transitions.outcomes))
        playable = ~np.isin(self._table.outcomes.pairs // self._table.width, self.terminal)
        playable |= self.initial[self._table.outcomes.pairs // self._table.width] > 0
        low, high = self._table.outcomes.where(playable).reward_range()
        self.reward_range = as_range(reward_range, "reward_range") or (low, high)
        if low < self.reward_range[0] or high > self.reward_range[1]:
            raise ValueError(
                f"The rewards span ({low:g}, {high:g}), outside reward_range={self.reward_range}. "
                "Widen the range, or leave it out."
            )

    def _absorbing(self, outcomes: Outcomes) -> Outcomes:
        """End the episode on entering a terminal state, which then loops and pays nothing."""
        entering = np.isin(outcomes.successors, self.terminal)
        outcomes = outcomes._replace(terminated=outcomes.terminated | entering)
        states = self.terminal[:, None]
        loops = Outcomes.of(
            states * self._table.width + np.arange(self._table.width), 1, states, 0, True
        )
        return outcomes.where(~np.isin(outcomes.pairs // self._table.width, self.terminal)).joined(
            loops
        )

    def _set_outcomes(self, outcomes: Outcomes) -> None:
        outcomes = _outcomes.normalised(outcomes, self.num_states, self._table.width)
        self._table = self._table._replace(outcomes=outcomes)

    def with_noise(self, noise: str) -> Self:
        """The same model with random rewards of the same means: "bernoulli" or "uniform".

        A reward stays between 0 and the end of `reward_range` on its side, which is first widened
        to at least 1 in size. So a reward of 0 stays 0 (Li & Yang's Example 1, kept in range).
        """
        add_noise = _NOISES[as_choice(noise, "noise", _NOISES)]
        low, high = self.reward_range
        ends = min(low, -1.0), max(high, 1.0)
        noisy: Self = copy.copy(self)
        noisy._set_outcomes(add_noise(self._table.outcomes, ends))
        noisy.reward_range = (ends[0] if low < 0 else 0.0, ends[1] if high > 0 else 0.0)
        return noisy

    def stretch(self, factor: float) -> Self:
        """The same problem, `factor` times slower and with a horizon `factor` times longer.

        With probability 1 - 1/factor a step changes nothing and pays nothing.
        """
        factor = as_number(factor, "The stretch factor")
        if factor < 1:
            raise ValueError(f"The stretch factor must be at least 1, not {factor:g}.")
        slow: Self = copy.copy(self)
        if factor == 1:
            return slow
        pairs = np.arange(self.num_states * self._table.width)
        idle = Outcomes.of(pairs, 1 - 1 / factor, pairs // self._table.width)
        slow._set_outcomes(self._absorbing(self._table.outcomes.scaled(1 / factor).joined(idle)))
        low, high = slow.reward_range = min(self.reward_range[0], 0), max(self.reward_range[1], 0)
        if self.horizon is not None:
            slow.horizon = as_horizon(round(self.horizon * factor))
            # An episode holds `moves` real moves on average, and more than `most` with a
            # probability below 1e-25.
            moves = slow.horizon / factor
            most = math.ceil(moves + 12 * math.sqrt(moves) + 40)
            slow.value_range = _value_range_over(self, most) or (moves * low, moves * high)
        return slow

    def auxiliary(self, omitted: Iterable[tuple[Any, Any]]) -> Self:
        """The model in which each `omitted` (state, action) pays 0 and ends in a new, last state.

        In a game, an action is one for each player.
        """
        pairs, absorbing = pair_numbers(self, omitted), self.num_states
        kept = self._table.outcomes.where(~np.isin(self._table.outcomes.pairs, pairs))
        return from_table(
            type(self),
            kept.joined(Outcomes.of(pairs, 1, absorbing)),
            absorbing + 1,
            self._table.actions,
            self.horizon,
            initial=np.append(self.initial, 0),
            terminal=np.append(self.terminal, absorbing),
            reward_range=(min(self.reward_range[0], 0), max(self.reward_range[1], 0)),
            value_range=None if self.horizon is None else _value_range_over(self, self.horizon),
            draw=lambda state: "omitted" if state == absorbing else self._table.draw(state),
        )

    def __repr__(self) -> str:
        actions = "×".join(map(str, self._table.actions))
        sizes = f"{self.num_states} states, {actions} actions, horizon {self.horizon}"
        return f"<{type(self).__name__}: {sizes}>"


class TabularMDP(TabularModel):
    """A Markov decision process with known transitions; see `TabularModel` for the arguments."""

    @property
    def num_actions(self) -> int:
        return self._table.width

    @classmethod
    def from_outcomes(
        cls,
        P: Any,
        horizon: int | None,
        *,
        initial: Any = 0,
        reward_range: Range | None = None,
        value_range: Range | None = None,
    ) -> Self:
        """Read `P[state][action]`, a list of (probability, successor, reward, terminated)."""
        try:
            num_states, num_actions = len(P), len(P[0])
            rows = [
                (state * num_actions + action, probability, successor, reward, terminated)
                for state in range(num_states)
                for action in range(max(num_actions, len(P[state])))
                for probability, successor, reward, terminated in P[state][action]
            ]
            outcomes = Outcomes.of(*zip(*rows, strict=True))
        except (TypeError, ValueError, LookupError) as error:
            raise ValueError(
                "P[state][action] must list (probability, successor, reward, terminated) for "
                f"every state and action, both numbered from 0 ({error!r})."
            ) from None
        # A state is terminal if episodes only ever end there.
        outcomes = _outcomes.normalised(outcomes, num_states, num_actions)
        live = np.flatnonzero(_start_distribution(initial, num_states))
        live = np.union1d(live, outcomes.successors[~outcomes.terminated])
        terminal = np.setdiff1d(outcomes.successors[outcomes.terminated], live)
        sizes = num_states, (num_actions,), horizon
        ranges: Any = {"reward_range": reward_range, "value_range": value_range}
        return from_table(cls, outcomes, *sizes, initial=initial, terminal=terminal, **ranges)

    @classmethod
    def from_gymnasium(cls, env: gym.Env | str, horizon: int | None = None) -> Self:
        """Copy the model of a toy-text environment, by default with its time limit as horizon."""
        env = gym.make(env) if isinstance(env, str) else env
        core: Any = env.unwrapped
        if not exposes_outcomes(env):
            raise ValueError(
                f"{env} does not expose its model. That needs `P` and `initial_state_distrib`, "
                "true to `step`, and no wrapper that may change rewards or observations."
            )
        horizon = time_limit(env) if horizon is None else horizon
        declared = getattr(core, "reward_range", None)
        return cls.from_outcomes(
            core.P,
            horizon,
            initial=core.initial_state_distrib,
            reward_range=declared if declared is not None and np.isfinite(declared).all() else None,
        )


class TabularGame(TabularModel):
    """A zero-sum game of simultaneous moves, in which `player_1` pays `player_0` the rewards.

    See `TabularModel` for the arguments.
    """

    _players = 2

    @property
    def num_actions(self) -> tuple[int, int]:
        return self._table.action_shape


Model = TypeVar("Model", bound=TabularModel)


def model_table(model: TabularModel) -> ModelTable:
    """The project's one way behind a model's public face."""
    return model._table  # noqa: SLF001


def from_table(
    cls: type[Model],
    outcomes: Outcomes,
    num_states: int,
    actions: tuple[int, ...],
    horizon: int | None,
    draw: Callable[[int], str] = "state {}".format,
    **options: Any,
) -> Model:
    return cls(ModelTable(outcomes, num_states, actions, draw), None, horizon, **options)


def pair_numbers(model: TabularModel, pairs: Iterable[tuple[Any, Any]]) -> np.ndarray:
    """Of (state, action) pairs, in order and without repeats."""
    table = model_table(model)
    sides = [gym.spaces.Discrete(size) for size in table.actions]
    states = Codec(gym.spaces.Discrete(model.num_states))
    actions = Codec(gym.spaces.Tuple(sides) if sides[1:] else sides[0], "action")
    keys = omitted_keys(pairs, states, actions)
    numbers = [states.element(s) * table.width + actions.rank(actions.element(a)) for s, a in keys]
    return np.array(sorted(numbers), np.int64)


def with_horizon(model: Model, horizon: int | None) -> Model:
    if horizon == model.horizon:
        return model
    cut = copy.copy(model)
    cut.horizon = horizon
    cut.value_range = None if horizon is None else _value_range_over(model, horizon)
    return cut


def _value_range_over(model: TabularModel, steps: int) -> Range | None:
    """`value_range`, widened as needed: it was declared for one horizon only."""
    if model.value_range is None:
        return None
    envelope = _outcomes.value_envelope(model_table(model).outcomes, model.num_states, steps)
    if envelope is None:
        return None
    return min(model.value_range[0], envelope[0]), max(model.value_range[1], envelope[1])


def _state_list(states: Any, num_states: int, name: str) -> np.ndarray:
    listed = np.ravel(list(states) if isinstance(states, set | frozenset) else states)
    if listed.dtype == bool and listed.size == num_states:
        return np.flatnonzero(listed)
    if not np.isin(listed, np.arange(num_states)).all():
        raise ValueError(f"{name} must name states from 0 to {num_states - 1}, not {states!r}.")
    return np.unique(listed.astype(np.int64))


def _start_distribution(initial: Any, num_states: int) -> np.ndarray:
    if np.ndim(initial) == 0:
        return np.bincount(_state_list(initial, num_states, "initial"), minlength=num_states) * 1.0
    weights = np.asarray(initial, float)
    if weights.shape != (num_states,) or not (weights >= 0).all() or abs(weights.sum() - 1) > 1e-6:
        raise ValueError(
            f"initial must be one state, or {num_states} probabilities that sum to 1: {initial!r}."
        )
    return weights / weights.sum()
