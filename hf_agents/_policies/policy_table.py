"""What a `Policy` holds: a strategy, its action sets, and the spaces that they stand for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hf_agents._core.declarations import Declarations
from hf_agents._core.keys import Fingerprints, pack_keys, unpack_keys
from hf_agents._core.layout import ActionSets, check_action_sets
from hf_agents._core.objectives import Objective
from hf_agents._policies.fallback import Fallback, pack_fallback, unpack_fallback
from hf_agents._policies.strategy import (
    UNSEEN,
    Strategy,
    check_strategy,
    transferred,
)
from hf_envs._continuous_spaces import build_codec
from hf_envs._labels import AnyLabel
from hf_envs._masks import legal_ranks, observed_mask
from hf_envs._model_labels import PlayerLabels
from hf_envs._spaces import Codec, Key
from hf_envs._table import sums_to_one

# Returns a row for each state, with its observation's numbers.
StateVectors = Callable[[], np.ndarray]


class Binding(NamedTuple):
    """The mapping from an environment's observations and actions to a policy's numbers for them."""

    observations: Codec
    states: Mapping[Key, int]
    actions: Codec


@dataclass(frozen=True, eq=False)
class PolicyTable:
    """A strategy, with all that it takes to play it on an environment's own observations.

    Attributes:
        fallback: What to play where the strategy has no choice. With None, play is uniform there.
        stationary: The choices to play when the step is unknown. By default, those of step 0.
        binding: By default, state i is observation i.
        blank: Flags the rows that were given as zeros, of shape (steps or 1, states).
        labels: Those of the model that it is for.
        needs_step: Whether its stationary choices may break a limit on cost.
        learned_for, learned_from: An agent's settings, and the logs that it has learned from.
    """

    strategy: Strategy
    legal: ActionSets
    num_actions: int
    horizon: int | None = None
    fallback: Fallback | None = None
    stationary: np.ndarray | None = None
    binding: Binding | None = None
    blank: np.ndarray | None = None
    labels: PlayerLabels | None = None
    needs_step: bool = False
    learned_for: tuple[Objective, Declarations] | None = None
    learned_from: tuple[Fingerprints, ...] = ()

    @cached_property
    def spaces(self) -> Binding:
        size = self.legal.num_states
        return self.binding or Binding(
            Codec(spaces.Discrete(size)),
            {state: state for state in range(size)},
            Codec(spaces.Discrete(self.num_actions), "action"),
        )

    @cached_property
    def default(self) -> int:
        """The placeholder state, whose choice serves unseen observations. UNSEEN unless from a log."""
        observations, states, _ = self.spaces
        labelled = isinstance(observations.space, AnyLabel)
        return states.get(observations.key(None), UNSEEN) if labelled else UNSEEN

    def _fallback_on(self, vectors: StateVectors | None) -> np.ndarray | None:
        """The preferences in all states, or a row of them for each."""
        if self.fallback is None or isinstance(self.fallback, np.ndarray):
            return self.fallback
        assert vectors is not None, "the fallback needs each state's observation"
        return self.fallback.preferences(vectors())

    def _preferences(self, observation: Any) -> np.ndarray | None:
        if self.fallback is None or isinstance(self.fallback, np.ndarray):
            return self.fallback
        return self.fallback.preferences(self.spaces.observations.vector(observation)[None])[0]

    def on(
        self, legal: ActionSets, rows: np.ndarray | None = None, vectors: StateVectors | None = None
    ) -> Strategy:
        """The strategy on other action sets. State s of `legal` is `rows[s]` here, by default s."""
        if rows is None:
            if legal.equals(self.legal):
                return self.strategy
            rows = np.arange(legal.num_states)
        rows = np.where(rows < self.legal.num_states, rows, UNSEEN)
        return transferred(self.strategy, self.legal, rows, legal, self._fallback_on(vectors))

    def on_layers(
        self,
        legal: ActionSets,
        rows: np.ndarray,
        layers: np.ndarray,
        vectors: StateVectors | None = None,
    ) -> Strategy:
        """Like `on`, where state s occurs only at step `layers[s]`. The result has a single row."""
        starts, choices, _ = self.strategy
        size, runs = self.legal.num_states, starts.searchsorted(layers, "right") - 1
        rows = np.where((rows != UNSEEN) & (rows < size), runs * size + rows, UNSEEN)
        flat, source = self.strategy.holding(choices.ravel()), self.legal.repeated(len(starts))
        return transferred(flat, source, rows, legal, self._fallback_on(vectors))

    @property
    def was_masked(self) -> bool:
        """Whether the policy relies on an action mask, to rule out actions or to choose among them."""
        undecided = (
            len(self.strategy.mixtures) and not self.strategy.mixtures[-self.num_actions :].any()
        )
        return bool((self.legal.widths < self.num_actions).any() or undecided)

    def row(self, step: int | None) -> np.ndarray:
        """Each state's choice at `step`. Past the horizon, or with no step, the stationary choices."""
        if step is None or (self.horizon is not None and step >= self.horizon):
            return self.strategy.choices[0] if self.stationary is None else self.stationary
        return self.strategy.choices[self.strategy.run_at(step)]

    def without_state(self) -> "PolicyTable":
        """What is played when the step is never known.

        That is this table if it makes no difference, or if `predict` insists on the step.
        """
        row = self.row(None)
        if self.needs_step or (self.strategy.choices == row).all():
            return self
        blank = None if self.blank is None else self.blank[:1]
        return replace(self, strategy=self.strategy.holding(row), horizon=None, blank=blank)

    def shared(self, observation: Any) -> Any:
        """Reduce a dict of the players' observations to one, if they all observe the same state."""
        if isinstance(observation, Mapping) and self.spaces.observations.is_scalar:
            views = list(observation.values())
            if views and all(np.array_equal(view, views[0]) for view in views):
                return views[0]
        return observation

    def state(self, observation: Any) -> int:
        observations, states, _ = self.spaces
        observations.check(observation)
        state = states.get(observations.key(observation), self.default)
        if self.blank is not None and self.blank[:, state].all():
            raise _blank_row(observation)
        return state if state < self.legal.num_states else UNSEEN

    def support(self, state: int, step: int | None = None) -> set[int]:
        """The actions that a known state may play at `step`, or by default at any step."""
        offered = self.legal.actions[self.legal.first[state] : self.legal.first[state + 1]]
        choices = self.strategy.choices[:, state] if step is None else self.row(step)[[state]]
        played = np.isin(np.arange(len(offered)), choices)
        for choice in set(choices[choices < 0].tolist()):
            played |= self.strategy.mixtures[~choice : ~choice + len(offered)] > 0
        return set(offered[played].tolist())

    def probabilities(
        self, observation: Any, step: int | None, legal: Sequence[int] | None = None
    ) -> np.ndarray:
        """The action probabilities, restricted to `legal`, or else to any mask in the observation."""
        state, probabilities = self.state(observation), np.zeros(self.num_actions)
        if self.blank is not None:
            row = step if step is not None and step < len(self.blank) else 0
            if self.blank[row, state]:
                raise _blank_row(observation)
        if state != UNSEEN:
            offered = self.legal.actions[self.legal.first[state] : self.legal.first[state + 1]]
            choice = int(self.row(step)[state])
            if choice >= 0:
                probabilities[offered[choice]] = 1
            else:
                probabilities[offered] = self.strategy.mixtures[~choice : ~choice + len(offered)]
            if legal is None and (choice >= 0 or probabilities.any()):
                return probabilities
        if legal is None:
            legal = legal_ranks(observed_mask(observation), self.spaces.actions)
        if len(legal) == 0:
            raise ValueError("The action mask allows no action. Is it this player's turn?")
        ranks, allowed = np.asarray(legal), np.zeros(self.num_actions)
        allowed[ranks] = probabilities[ranks]
        if not allowed.any():
            preferences = self._preferences(observation)
            allowed[ranks if preferences is None else ranks[preferences[ranks].argmax()]] = 1
        return allowed / allowed.sum()

    def state_dict(self) -> dict[str, Any]:
        observations, states, actions = self.spaces
        covered = {key: state for key, state in states.items() if state < self.legal.num_states}
        return {
            "observation_space": observations.describe(),
            "action_space": actions.describe(),
            "observations": pack_keys(covered),
            "menu": self.legal._asdict(),
            "strategy": self.strategy._asdict(),
            "timeless": self.row(None),
            "horizon": self.horizon,
            "blank": self.blank,
            "needs_step": self.needs_step,
            "fallback": pack_fallback(self.fallback),
            "labels": self.labels and self.labels.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "PolicyTable":
        observations = build_codec(state["observation_space"])
        actions = build_codec(state["action_space"], "action")
        legal, strategy = ActionSets(**state["menu"]), Strategy(**state["strategy"])
        check_action_sets(legal, actions.size)
        return cls(
            strategy,
            legal,
            actions.size,
            state["horizon"],
            unpack_fallback(state["fallback"], actions.size),
            state["timeless"],
            Binding(observations, unpack_keys(state["observations"], observations), actions),
            state["blank"],
            PlayerLabels.from_state_dict(state["labels"]),
            bool(state["needs_step"]),
        ).checked()

    def checked(self) -> "PolicyTable":
        check_strategy(self.strategy, self.legal)
        check_strategy(self.strategy.holding(self.row(None)), self.legal)
        return self


def require_covered(table: PolicyTable, horizon: int | None) -> None:
    if len(table.strategy.starts) > 1 and (
        horizon is None or horizon > (table.horizon or math.inf)
    ):
        raise ValueError(
            f"The policy covers {table.horizon} steps, but the horizon is {horizon}. Give a "
            "table for every step, or one table of shape (states, actions) for all."
        )


def _blank_row(observation: Any) -> ValueError:
    return ValueError(
        f"The policy has reached state {observation}, and there its row is all zeros. Give it "
        "probabilities that sum to 1."
    )


def sampled(probabilities: np.ndarray, uniform: float) -> int:
    cumulative = probabilities.cumsum()
    return int(cumulative.searchsorted(uniform * cumulative[-1], "right"))


def read_table(
    table: Any, num_states: int | None = None, num_actions: int | None = None
) -> PolicyTable:
    """Read probabilities of shape (S, A) or (H, S, A).

    If the sizes are given, an array of actions of shape (S,) or (H, S) is accepted too.
    """
    if callable(table) or hasattr(table, "predict"):
        raise TypeError(
            f"Expected a table of probabilities, not a {type(table).__name__}. evaluate() and "
            "certify() take an agent or a function as it is."
        )
    try:
        weights = np.array(table, float)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    by_step = weights.ndim == 2 and weights.shape[1] == num_states != num_actions
    if num_actions and weights.size and (weights.ndim == 1 or by_step):
        weights = _one_hot(weights, num_actions)
    if weights.ndim not in (2, 3) or weights.size == 0:
        raise ValueError(
            "A policy's table must hold probabilities of shape (states, actions) or (steps, states, "
            "actions). For one action in each state, pass np.eye(num_actions)[actions]."
        )
    blank = (weights == 0).all(axis=-1)
    weights[blank] = 1 / weights.shape[-1]
    totals = weights.sum(axis=-1, keepdims=True)
    faulty = ~((weights >= 0).all(axis=-1) & sums_to_one(totals[..., 0], weights.shape[-1]))
    if faulty.any():
        row = tuple(np.argwhere(faulty)[0].tolist())
        raise ValueError(
            f"Row {list(row)} of the policy's table is {weights[row]}. Make each row "
            "probabilities that are at least 0 and sum to 1."
        )
    legal = ActionSets.full(*weights.shape[-2:])
    strategy = Strategy.mixed((weights / totals).reshape(-1, len(legal.actions)), legal)
    horizon = len(weights) if weights.ndim == 3 else None
    blanks = np.atleast_2d(blank) if blank.any() else None
    return PolicyTable(strategy, legal, weights.shape[-1], horizon, blank=blanks)


def _one_hot(actions: np.ndarray, num_actions: int) -> np.ndarray:
    flags = actions[..., None] == np.arange(num_actions)
    if (invalid := actions[~flags.any(axis=-1)]).size:
        raise ValueError(
            f"A policy of one action for each state needs whole numbers from 0 to {num_actions - 1}, "
            f"not {invalid[0]:g}. Probabilities have the shape (states, actions)."
        )
    return flags * 1.0
