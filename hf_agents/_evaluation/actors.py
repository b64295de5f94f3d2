"""A policy in any form, as an object that can act in an environment."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._core.terms import Objective
from hf_agents._evaluation.black_boxes import BlackBox
from hf_agents._evaluation.reader import GivenPolicy, read_policies
from hf_agents._policies.policy_table import PolicyTable, require_covered, sampled
from hf_agents._policies.relabelling import element_of, for_actions
from hf_agents._policies.strategy import UNSEEN
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.opaque import Opaque, require_tabular
from hf_agents._sources.logs.policies import Chances
from hf_envs._masks import Legal, flags_of
from hf_envs._spaces import Codec


class Actor:
    """Plays one episode at a time, from either a `table` or a `black_box` that it must query."""

    def __init__(self, policy: GivenPolicy, actions: Codec) -> None:
        self.actions = actions
        self.table = for_actions(policy, actions) if isinstance(policy, PolicyTable) else None
        self.black_box: Any = None if self.table else policy
        if self.table and self.table.num_actions != actions.size:
            raise ValueError(
                f"The policy has {self.table.num_actions} actions, but the environment has "
                f"{actions.size}."
            )
        self._ranks: dict[Any, int] = {}  # The index of each action, by its label.
        # A table's cumulative probabilities, since working them out takes longer than a step.
        self._sums: dict[Any, list[float]] = {}
        self._starts = self.table.strategy.starts.tolist() if self.table else []
        self._must_be_legal = True  # Otherwise a mask silently replaces an illegal move.

    def without_state(self) -> "Actor":
        """The actor that plays as `predict` does when it gets no state. That may be this one."""
        if self.table is None or (table := self.table.without_state()) is self.table:
            return self
        actor = Actor(table, self.actions)
        actor._must_be_legal = False
        return actor

    def select_masks(self, adapter: Adapter) -> None:
        """Choose which masks to obey, since outside games a mask may be mere advice.

        A mask in the observation binds any table. One in `info`, which `predict` does not see, binds
        a table that was learned with masks, unless it is known to be advice. A black box is
        shown the masks if its `predict` takes them, and nothing binds it.
        """
        table, reader = self.table, adapter.masks[0]
        if table is None:
            reader.heeds_observation = reader.heeds_info = self.black_box.takes_masks
        else:
            reader.heeds_observation = True
            reader.heeds_info = table.was_masked and not adapter.masks_are_advice

    def _masks(self, *legal: Legal | None) -> np.ndarray | None:
        """A row of flags for each observation, if the black box takes them."""
        if not self.black_box.takes_masks or isinstance(self.actions, Opaque):
            return None
        everything = tuple(range(self.actions.size))
        return np.array([flags_of(each or everything, self.actions) for each in legal])

    def probabilities(self, observation: Any, step: int, legal: Legal | None = None) -> np.ndarray:
        """The probability of each action. A table is confined to `legal`, and a black box is not."""
        if not self.table:
            masks = self._masks(legal)
            return self._as_row(self.black_box.chances(observation, step, self.actions, masks))
        observation = self.table.shared(observation)
        if legal and len(legal) < self.actions.size:
            self.require_legal(observation, legal, step)
        return self.table.probabilities(observation, step, legal)

    def act(
        self, observation: Any, step: int, uniform: Callable[[], float], legal: Legal | None = None
    ) -> Any:
        """Sample an action, and return its index."""
        if isinstance(self.actions, Opaque):
            return self._continuous(self.black_box.answer(observation, step))
        if not self.table or not isinstance(observation, int | np.integer):
            return sampled(self.probabilities(observation, step, legal), uniform())
        later = self.table.horizon is not None and step >= self.table.horizon
        key = observation, legal, -1 if later else bisect_right(self._starts, step)
        if (sums := self._sums.get(key)) is None:
            sums = self._sums[key] = self.probabilities(observation, step, legal).cumsum().tolist()
        return bisect_right(sums, uniform() * sums[-1])

    def act_in_batch(
        self,
        observations: list[Any],
        codec: Codec,
        step: int,
        uniform: Callable[[], float],
        legal: list[Legal],
    ) -> list[Any]:
        """An action for each sub-environment. An object with `predict` is asked once for them all."""
        if self.table or not hasattr(self.black_box.source, "predict"):
            return [
                self.act(each, step, uniform, own)
                for each, own in zip(observations, legal, strict=True)
            ]
        answer = self.black_box.answer(
            codec.batch(observations), step, self._masks(*legal), len(observations)
        )
        answers = (
            self.actions.unbatch(answer) if np.ndim(answer) or not self.actions.is_scalar else None
        )
        if answers is None or len(answers) != len(observations):
            raise ValueError(
                f"For a batch of {len(observations)} observations, predict returned {answer!r:.200}. "
                "Return an action for each, or pass a function of one observation."
            )
        return list(
            map(
                self._continuous if isinstance(self.actions, Opaque) else self.actions.rank, answers
            )
        )

    def _continuous(self, action: Any) -> Any:
        space = self.actions.space
        if not isinstance(space, gym.spaces.Box):
            return action
        if (isinstance(action, tuple) and action[-1] is None) or np.size(action) != math.prod(
            space.shape
        ):
            raise ValueError(f"The policy returned {action!r:.200}, which is no action of {space}.")
        return np.asarray(action, space.dtype).reshape(space.shape)

    def require_legal(
        self, observation: Any, legal: Sequence[int], step: int | None = None
    ) -> None:
        """Check that the table plays only legal actions here, at one step or at every step."""
        assert self.table
        if self._must_be_legal and (state := self.table.state(observation)) != UNSEEN:
            self.require_within(self.table.support(state, step), legal, observation)

    def require_within(self, played: Iterable[int], legal: Sequence[int], observation: Any) -> None:
        """Refuse illegal actions, since silently replacing them would evaluate another policy."""
        if illegal := set(played).difference(legal):
            action = self.actions.unrank(int(min(illegal)))
            raise ValueError(
                f"The policy plays the illegal action {action!r} at {observation!r}. Give no "
                "probability to an action that the mask forbids."
            )

    def fixed_row(self, observation: Any, queries: int, legal: Legal) -> np.ndarray:
        """The probabilities of a black box, which must not be random or remember anything."""
        return self._as_row(
            self.black_box.fixed_chances(observation, self.actions, queries, self._masks(legal))
        )

    def _as_row(self, chances: Chances) -> np.ndarray:
        row = np.zeros(self.actions.size)
        for label, chance in chances.items():
            if label not in self._ranks:
                self._ranks[label] = self.actions.rank(
                    element_of(self.actions, label, whose="policy")
                )
            row[self._ranks[label]] += chance
        return row


def actors_for(policy: Any, adapter: Adapter, objective: Objective) -> list[Actor]:
    """An actor for each player, from a policy in any form."""
    policies = read_policies(
        policy, adapter.observations, adapter.actions, adapter.players, adapter.facts.labels
    )
    if type(policies[0]) is not BlackBox:
        require_tabular(*adapter.observations, *adapter.actions)
    actors = list(map(Actor, policies, adapter.actions))
    for actor in actors:
        if actor.table:
            require_covered(actor.table, objective.horizon)
            own, shown = actor.table.spaces.observations.space, adapter.observations[0].space
            if type(own) is type(shown) is gym.spaces.Discrete and own.n != shown.n:
                raise ValueError(
                    f"The policy is for the observations {own}, and this environment has {shown}. If "
                    "it is meant for both, pass its table(), or a function that calls its predict."
                )
    return actors
