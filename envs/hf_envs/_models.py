"""Known models: MDPs and two-player zero-sum games, stored sparsely."""

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import gymnasium as gym
import numpy as np

from hf_envs import _arrays
from hf_envs._inputs import Range, as_choice, as_discount, as_horizon, as_number, as_range
from hf_envs._open_spiel import open_spiel_table
from hf_envs._rules import MAX_STATES, enumerate_rules
from hf_envs._spaces import Codec, omitted_keys
from hf_envs._storm import only_start, storm_table
from hf_envs._table import (
    ModelTable,
    Outcomes,
    require_size,
    slowed,
    value_envelope,
    with_bernoulli_noise,
    with_uniform_noise,
)
from hf_envs._wrapping import exposes_outcomes, time_limit

PLAYERS = ("player_0", "player_1")

_MIN_DISCOUNT_GAP = 1e-13  # The least 1 - gamma. Below this, it keeps fewer than three digits.
_NOISES = {"bernoulli": with_bernoulli_noise, "uniform": with_uniform_noise}


class TabularModel:
    """What MDPs and games share. An MDP is a game whose second player has one action.

    Args:
        transitions: Probabilities of shape (S, A, S), or (S, A, B, S) for a game; a SciPy sparse
            matrix with one row for each state and action; or a list of one (S, S) sparse matrix
            for each action. A leading axis of steps makes the model depend on the step.
        rewards: Of shape (S, A) or (S, A, S), with B after A in a game, and with the leading axis
            if the transitions have it. In an MDP, -inf marks an illegal action.
        horizon: The steps in an episode. By default, the length of any axis of steps, or no limit.
        gamma: The discount of each step.
        legal: Flags of shape (S, A), or in a game a pair of (S, A) and (S, B).
        initial: The start state, or a probability for each state.
        terminal: States whose entry ends the episode. Their own rows are ignored.
        reward_range: Bounds on one reward. By default, the least and the greatest.
        value_range: Bounds on the expected sum of the remaining rewards, under any policy.
        costs: For an MDP, a second signal that a `cost_limit` constrains, in any layout of `rewards`.
    """

    _players = 1

    num_states: int
    horizon: int | None
    gamma: float
    initial: np.ndarray
    terminal: np.ndarray
    reward_range: Range
    value_range: Range | None

    def __init_subclass__(cls) -> None:
        if cls.__doc__ and TabularModel in cls.__bases__:  # Python's -OO drops docstrings.
            own, shared = (inspect.cleandoc(str(each.__doc__)) for each in (cls, TabularModel))
            cls.__doc__ = own + "\n" + shared.partition("\n")[2]

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        horizon: int | None = None,
        *,
        gamma: float = 1.0,
        legal: Any = None,
        initial: Any = 0,
        terminal: Any = (),
        reward_range: Range | None = None,
        value_range: Range | None = None,
        costs: Any = None,
    ) -> None:
        table = transitions
        if costs is not None and self._players > 1:
            raise ValueError("Only an MDP has costs. Leave them out, or put them in the rewards.")
        if not isinstance(table, ModelTable):
            table = _arrays.read_arrays(transitions, rewards, costs, legal, self._players)
        self.num_states, self.gamma = table.num_observations, as_discount(gamma)
        self.horizon = _as_optional_horizon(horizon) or table.steps
        if table.steps not in (None, self.horizon):
            raise ValueError(
                f"The leading axis of the transitions has {table.steps} steps, but the horizon is "
                f"{self.horizon}. Give a table for each step, or leave the horizon out."
            )
        self.initial = _arrays.read_start(initial, self.num_states)
        self.terminal = _arrays.read_states(terminal, self.num_states, "terminal")
        self.value_range = as_range(value_range, "value_range")
        self._table = table = table.absorbing(self.terminal).normalised()
        playable = (self.initial > 0) | ~np.isin(np.arange(self.num_states), self.terminal)
        played = playable[table.outcomes.pairs // table.width % self.num_states]
        low, high = table.outcomes.where(played).reward_range()
        self.reward_range = as_range(reward_range, "reward_range") or (low, high)
        if low < self.reward_range[0] or high > self.reward_range[1]:
            raise ValueError(
                f"The rewards span ({low:g}, {high:g}), outside reward_range={self.reward_range}. "
                "Widen the range, or leave it out."
            )

    @property
    def step_dependent(self) -> bool:
        """Whether `transitions`, `rewards` and `legal` have a leading axis of steps."""
        return self._table.steps is not None

    @classmethod
    def from_rules(
        cls,
        start: Any,
        actions: Callable[..., Any],
        outcomes: Callable[..., Any],
        horizon: int | None = None,
        *,
        gamma: float = 1.0,
        max_states: int = MAX_STATES,
    ) -> Self:
        """Enumerate the states that can be reached. States and actions are any hashable labels.

        Args:
            start: A state, or a dict of the chance of each.
            actions: Takes a state, and lists its legal actions, or none at an end. In a game it returns
                a list for each player, with [None] for one who is not to move.
            outcomes: Takes a state and an action, or in a game both actions. It yields (chance,
                next_state, reward), and in an MDP may add a cost.
            max_states: Beyond this many states, it stops with an error.
        """
        horizon, gamma = _as_optional_horizon(horizon), as_discount(gamma)
        table, initial, terminal = enumerate_rules(
            start, actions, outcomes, cls._players, max_states
        )
        return cls(table, None, horizon, gamma=gamma, initial=initial, terminal=terminal)

    @property
    def states(self) -> Sequence[Any]:
        """The label of each state, by its index. Without labels, it is the index."""
        return self._table.labels.states if self._table.labels else range(self.num_states)

    @property
    def actions(self) -> Any:
        """The label of each action, by its index; in a game, those of each player."""
        table = self._table
        sides = table.labels.actions if table.labels else tuple(map(range, table.actions))
        return sides if table.is_game else sides[0]

    @property
    def transitions(self) -> Any:
        """Probabilities of shape (S, A, S) or (S, A, B, S); past 1e8 entries, a sparse row per pair.

        A row sums to less than 1 by its probability of terminating outside the `terminal` states.
        The row of an illegal action is empty.
        """
        return _arrays.write_transitions(self._table, self.terminal)

    @property
    def rewards(self) -> np.ndarray:
        """Mean rewards, of shape (S, A) or (S, A, B). An illegal action has -inf, or in a game 0."""
        illegal = 0.0 if self._table.is_game else -np.inf
        return _arrays.write_means(self._table, self._table.outcomes.rewards, illegal)

    @property
    def legal(self) -> Any:
        """Flags of shape (S, A), or in a game a pair of (S, A) and (S, B)."""
        axes = _arrays.state_axes(self._table)
        masks = tuple(mask.reshape(*axes, -1).copy() for mask in self._table.masks())
        return masks if self._table.is_game else masks[0]

    def with_noise(self, noise: str) -> Self:
        """The same model with random rewards of the same means: "bernoulli" or "uniform".

        A reward stays between 0 and the end of `reward_range` on its side, which is first widened
        to at least 1 in size. So a reward of 0 stays 0 (Li & Yang's Example 1, kept in range).
        """
        add_noise = _NOISES[as_choice(noise, "noise", _NOISES)]
        low, high = self.reward_range
        limits = min(low, -1.0), max(high, 1.0)
        noisy: Self = copy.copy(self)
        outcomes = add_noise(self._table.outcomes, limits)
        noisy._table = self._table._replace(outcomes=outcomes).normalised()
        noisy.reward_range = (limits[0] if low < 0 else 0.0, limits[1] if high > 0 else 0.0)
        return noisy

    def stretch(self, factor: float) -> Self:
        """The same problem, `factor` times slower and with a horizon `factor` times longer.

        With probability 1 - 1/factor a step is a self-loop that pays nothing. A discount is slowed
        too: 1/(1 - gamma) grows by `factor`, and with no horizon every value is unchanged.
        """
        factor = as_number(factor, "The stretch factor")
        if factor < 1:
            raise ValueError(f"The stretch factor must be at least 1, not {factor:g}.")
        slow: Self = copy.copy(self)
        if factor == 1:
            return slow
        if self.step_dependent:
            raise ValueError(
                "A step-dependent model cannot be stretched, since it keeps a table for each step. "
                "Stretch a stationary one."
            )
        move_probability = 1.0
        if self.gamma < 1:
            if (1 - self.gamma) / factor < _MIN_DISCOUNT_GAP:
                raise ValueError(
                    f"That stretch takes 1/(1 - gamma) past the limit of {1 / _MIN_DISCOUNT_GAP:.0e}, "
                    "beyond which rounding errors blur the discount. Use a smaller one."
                )
            slow.gamma = 1 - (1 - self.gamma) / factor
            factor = (1 - self.gamma) / (1 - slow.gamma)  # As rounding has left it.
            # A step is now discounted less than before. To make up for that, a reward is sometimes
            # paid without the move that went with it.
            move_probability = self.gamma / slow.gamma
        outcomes = slowed(self._table.outcomes, self._table.width, factor, move_probability)
        slow._table = self._table._replace(outcomes=outcomes).absorbing(self.terminal).normalised()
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
        return type(self)(
            self._table.with_exit(pair_numbers(self, omitted)),
            None,
            self.horizon,
            gamma=self.gamma,
            initial=np.append(self.initial, 0),
            terminal=np.append(self.terminal, self.num_states),
            reward_range=(min(self.reward_range[0], 0), max(self.reward_range[1], 0)),
            value_range=_value_range_over(self, self.horizon),
        )

    def __repr__(self) -> str:
        actions = "×".join(map(str, self._table.actions))
        sizes = f"{self.num_states} states, {actions} actions, horizon {self.horizon}"
        discount = f", gamma {self.gamma}" if self.gamma < 1 else ""
        timing = ", step-dependent" if self.step_dependent else ""
        return f"<{type(self).__name__}: {sizes}{discount}{timing}>"


class TabularMDP(TabularModel):
    """A Markov decision process with known transitions."""

    @property
    def num_actions(self) -> int:
        """The number of actions, A, whether or not each is legal everywhere."""
        return self._table.width

    @property
    def costs(self) -> np.ndarray | None:
        """Mean costs, of shape (S, A), or None if the model has none."""
        table = self._table
        return _arrays.write_means(table, table.outcomes.costs, 0.0) if table.has_costs else None

    @classmethod
    def from_outcomes(
        cls,
        P: Any,
        horizon: int | None = None,
        *,
        gamma: float = 1.0,
        initial: Any = 0,
        reward_range: Range | None = None,
        value_range: Range | None = None,
    ) -> Self:
        """Read `P[state][action]`, a list of (probability, successor, reward, terminated).

        An action that a state does not list is illegal there. A state with none is terminal.
        """
        table, terminal = _arrays.read_toy_text(P, initial)
        ranges: Any = {"reward_range": reward_range, "value_range": value_range}
        return cls(table, None, horizon, gamma=gamma, initial=initial, terminal=terminal, **ranges)

    @classmethod
    def from_gymnasium(
        cls, env: gym.Env | str, horizon: float | None = None, *, gamma: float = 1.0
    ) -> Self:
        """Copy the model of a toy-text environment.

        The horizon is by default its time limit, or none under a discount. `math.inf` means none.
        """
        env = gym.make(env) if isinstance(env, str) else env
        core: Any = env.unwrapped
        if not exposes_outcomes(env):
            raise ValueError(
                f"{env} does not expose its model. That needs `P` and `initial_state_distrib`, "
                "true to `step`, and no wrapper that may change rewards or observations."
            )
        steps: Any = time_limit(env) if horizon is None and as_discount(gamma) == 1 else horizon
        declared = getattr(core, "reward_range", None)
        return cls.from_outcomes(
            core.P,
            steps,
            gamma=gamma,
            initial=core.initial_state_distrib,
            reward_range=declared if declared is not None and np.isfinite(declared).all() else None,
        )

    @classmethod
    def from_storm(
        cls,
        model: Any,
        *,
        target: Any = None,
        avoid: Any = None,
        reward: str | None = None,
        horizon: int | None = None,
        initial: Any = None,
    ) -> Self:
        """Copy an MDP or a Markov chain that was built with stormpy, with its numbering of states.

        Args:
            target, avoid: The name of a label, or a flag for each state. The value is the chance of
                reaching `target` before `avoid`. A state in both counts as `target`.
            reward: The name of a reward, whose total until `target` is then the value. With no horizon
                that is infinite for a policy that may never get there, as in Storm.
            initial: The start state's number, or a probability for each state. A model with several
                initial states needs it.
        """
        horizon = _as_optional_horizon(horizon)
        table, terminal = storm_table(model, target, avoid, reward, horizon)
        initial = only_start(model) if initial is None else initial
        return cls(table, None, horizon, initial=initial, terminal=terminal)


class TabularGame(TabularModel):
    """A zero-sum game of simultaneous moves, in which `player_1` pays `player_0` the rewards."""

    _players = 2

    @property
    def num_actions(self) -> tuple[int, int]:
        """The players' numbers of actions, (A, B), whether or not each is legal everywhere."""
        return self._table.action_shape

    @classmethod
    def from_open_spiel(cls, game: Any, *, max_states: int = MAX_STATES) -> Self:
        """Enumerate an OpenSpiel game, or the one with this name.

        It must have two players, a zero sum and perfect information, and may have chance and
        simultaneous moves. A state's label is its text, with
        more where that is ambiguous, and an action's label is OpenSpiel's number.
        """
        table, initial, terminal, horizon = open_spiel_table(game, max_states)
        return cls(table, None, horizon, initial=initial, terminal=terminal)


Model = TypeVar("Model", bound=TabularModel)


def _as_optional_horizon(horizon: Any) -> int | None:
    return None if horizon in (None, math.inf) else as_horizon(horizon)


def model_table(model: TabularModel) -> ModelTable:
    """Return a model's internal table. Other modules reach it only through this function."""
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
    """Return the numbers of these (state, action) pairs, sorted and without repeats."""
    table = model_table(model)
    sides = [gym.spaces.Discrete(size) for size in table.actions]
    states = Codec(gym.spaces.Discrete(model.num_states))
    actions = Codec(gym.spaces.Tuple(sides) if table.is_game else sides[0], "action")
    keys = omitted_keys(pairs, states, actions)
    numbers = [states.element(s) * table.width + actions.rank(actions.element(a)) for s, a in keys]
    return np.array(sorted(numbers), np.int64)


def with_horizon(model: Model, horizon: int | None, gamma: float | None = None) -> Model:
    """Return the same dynamics under another horizon, and another discount if one is given."""
    gamma = model.gamma if gamma is None else gamma
    if (horizon, gamma) == (model.horizon, model.gamma):
        return model
    cut, table = copy.copy(model), model_table(model)
    if table.steps is not None and horizon != table.steps:
        if horizon is None or horizon > table.steps:
            raise ValueError(
                f"The model depends on the step, and has only {table.steps} steps. Use a horizon "
                "no longer than that."
            )
        cut._table = table.over(horizon)  # noqa: SLF001
    cut.horizon, cut.gamma = horizon, gamma
    cut.value_range = _value_range_over(cut, horizon)
    return cut


def without_costs(model: Model) -> Model:
    bare = copy.copy(model)
    bare._table = model_table(model)._replace(has_costs=False)  # noqa: SLF001
    return bare


def negated(model: Model) -> Model:
    """Return the same model, with every reward negated."""
    table, (low, high), opposite = model_table(model), model.reward_range, copy.copy(model)
    assert table.matrices
    opposite._table = table._replace(  # noqa: SLF001
        outcomes=table.outcomes._replace(rewards=-table.outcomes.rewards),
        matrices=table.matrices._replace(rewards=-table.matrices.rewards),
        endless=-table.endless,
    )
    opposite.reward_range, opposite.value_range = (-high, -low), None
    return opposite


def unrolled(model: Model, horizon: int | None = None) -> Model:
    """Return the same problem as a step-dependent model, by default over its own horizon."""
    steps = horizon or model.horizon
    if steps is None:
        raise ValueError("Only a model with a horizon can depend on the step. Give it one.")
    model = with_horizon(model, steps)
    if model.step_dependent:
        return model
    require_size(steps * len(model_table(model).outcomes.pairs), "Use a shorter horizon")
    copied = copy.copy(model)
    copied._table = model_table(model).over(steps)  # noqa: SLF001
    return copied


def _value_range_over(model: TabularModel, steps: int | None) -> Range | None:
    """Widen the model's `value_range` for so many steps, since it was declared for its own."""
    if model.value_range is None or (steps is None and model.gamma == 1):
        return None
    envelope = value_envelope(model_table(model), steps, model.gamma)
    if envelope is None:
        return None
    return min(model.value_range[0], envelope[0]), max(model.value_range[1], envelope[1])
