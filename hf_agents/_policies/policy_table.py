"""What a `Policy` holds: a strategy, its action sets, and the spaces that they stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hf_agents._core.fingerprints import Fingerprints
from hf_agents._core.keys import pack_keys, unpack_keys
from hf_agents._core.layout import ActionSets, check_action_sets
from hf_agents._core.terms import Declarations, Objective
from hf_agents._policies.strategy import (
    UNSEEN,
    Strategy,
    check_preference,
    check_strategy,
    transferred,
)
from hf_envs._label_spaces import AnyLabel
from hf_envs._masks import legal_ranks, observed_mask
from hf_envs._model_labels import PlayerLabels
from hf_envs._spaces import Codec, Key, build_space, describe_space


class Binding(NamedTuple):
    """The mapping from an environment's observations and actions to a policy's numbers for them."""

    observations: Codec
    states: Mapping[Key, int]
    actions: Codec


@dataclass(frozen=True, eq=False)
class PolicyTable:
    strategy: Strategy
    legal: ActionSets
    num_actions: int
    horizon: int | None = None
    uniform_unseen: bool = True  # Otherwise an unseen state gets the legal action that it prefers.
    # The choices to play when the step is unknown. By default, those of step 0.
    stationary: np.ndarray | None = None
    binding: Binding | None = None  # By default, state i is observation i.
    blank: np.ndarray | None = None  # Flags the rows given as zeros, of shape (steps or 1, states).
    learned_from: tuple[Fingerprints, ...] = ()  # The logs that it was learned from.
    labels: PlayerLabels | None = None  # Those of the model that it is for.
    needs_step: bool = False  # Whether its stationary choices may break a limit on cost.
    learned_for: tuple[Objective, Declarations] | None = None
    preference: np.ndarray | None = (
        None  # Higher for a better action. By default the first is best.
    )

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

    @property
    def fallback(self) -> np.ndarray | None:
        """The preference for each action where the strategy has no choice, or None to play uniformly."""
        if self.uniform_unseen:
            return None
        return np.zeros(self.num_actions) if self.preference is None else self.preference

    def on(self, legal: ActionSets, rows: np.ndarray | None = None) -> Strategy:
        """The strategy on other action sets. State s of `legal` is `rows[s]` here, by default s."""
        if rows is None:
            if legal.equals(self.legal):
                return self.strategy
            rows = np.arange(legal.num_states)
        rows = np.where(rows < self.legal.num_states, rows, UNSEEN)
        return transferred(self.strategy, self.legal, rows, legal, self.fallback)

    def on_layers(self, legal: ActionSets, rows: np.ndarray, layers: np.ndarray) -> Strategy:
        """Like `on`, where state s occurs only at step `layers[s]`. The result has a single row."""
        starts, choices, _ = self.strategy
        size, runs = self.legal.num_states, starts.searchsorted(layers, "right") - 1
        rows = np.where((rows != UNSEEN) & (rows < size), runs * size + rows, UNSEEN)
        flat, source = self.strategy.holding(choices.ravel()), self.legal.repeated(len(starts))
        return transferred(flat, source, rows, legal, self.fallback)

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
            fallback = self.fallback
            allowed[ranks if fallback is None else ranks[fallback[ranks].argmax()]] = 1
        return allowed / allowed.sum()

    def state_dict(self) -> dict[str, Any]:
        observations, states, actions = self.spaces
        covered = {key: state for key, state in states.items() if state < self.legal.num_states}
        return {
            "observation_space": describe_space(observations.space),
            "action_space": describe_space(actions.space),
            "observations": pack_keys(covered),
            "menu": self.legal._asdict(),
            "strategy": self.strategy._asdict(),
            "timeless": self.row(None),
            "horizon": self.horizon,
            "uniform_unseen": self.uniform_unseen,
            **({} if self.blank is None else {"blank": self.blank}),
            "needs_step": self.needs_step,
            "preference": self.preference,
            "labels": self.labels and self.labels.state_dict(),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "PolicyTable":
        observations = Codec(build_space(state["observation_space"]))
        actions = Codec(build_space(state["action_space"]), "action")
        legal, strategy = ActionSets(**state["menu"]), Strategy(**state["strategy"])
        check_action_sets(legal, actions.size)
        table = cls(strategy, legal, actions.size, state["horizon"], state["uniform_unseen"])
        table = replace(table, blank=state.get("blank"), needs_step=bool(state.get("needs_step")))
        binding = Binding(observations, unpack_keys(state["observations"], observations), actions)
        table = replace(table, stationary=state["timeless"], preference=state.get("preference"))
        return replace(
            table, binding=binding, labels=PlayerLabels.from_state_dict(state.get("labels"))
        ).checked()

    def checked(self) -> "PolicyTable":
        check_strategy(self.strategy, self.legal)
        check_strategy(self.strategy.holding(self.row(None)), self.legal)
        check_preference(self.preference, self.num_actions)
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
