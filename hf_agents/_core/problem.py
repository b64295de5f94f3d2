"""An objective, declarations and experience together. None of them needs an environment."""

import math
from dataclasses import dataclass

import numpy as np

from hf_agents._core.experience import Experience
from hf_agents._core.layout import JOINT, Arena
from hf_agents._core.policy import Policy
from hf_agents._core.policy_table import PolicyTable
from hf_agents._core.strategy import Strategy
from hf_agents._core.terms import Declarations, Objective


@dataclass(eq=False)
class Problem:
    """What planners and certificates work from. Users' learners get only a `Task`."""

    objective: Objective
    declared: Declarations
    experience: Experience
    split: str  # How delta is divided, by its name in `shares.SPLITS`. It never changes.
    generative: bool = False  # Whether the environment can be sampled at any state.
    time_limit: int | None = None  # The environment's.
    lanes: int = 1  # The most episodes that have run at once.
    omitted: np.ndarray | None = None  # The pairs that an earlier exploration left out.
    not_markov: str | None = None  # How the data have shown that, if they have.
    overshoot: str | None = (
        None  # How the returns have broken the bounds, under these declarations.
    )

    def __post_init__(self) -> None:
        self.kind, self.horizon = self.objective.kind, self.objective.horizon
        self.index, self.counts = self.experience.index, self.experience.counts
        self.action_shape = self.index.layout.action_shape
        self.num_actions = self.action_shape[0] * self.action_shape[1]
        self.sides = (0, 1) if self.kind == "game" else (0,)  # Those that have a choice.

    @property
    def steps(self) -> int:
        """The horizon, or the steps that a discount makes matter."""
        if self.objective.infinite:
            return round(1 / (1 - self.objective.gamma))
        assert self.horizon is not None
        return self.horizon

    @property
    def episode_steps(self) -> int | None:
        """When play restarts. What an infinite sum then leaves out shrinks like a sampling error."""
        if not self.objective.infinite:
            return self.horizon
        steps = math.ceil(
            (3 + math.log1p(self.experience.episodes) / 2) / (1 - self.objective.gamma)
        )
        return min(steps, self.time_limit or steps)

    @property
    def num_states(self) -> int:
        return self.index.layout.num_states

    @property
    def offline(self) -> bool:
        """Whether it has logs and no environment."""
        return self.split.endswith("log")

    @property
    def num_pairs(self) -> int:
        return self.index.layout.num_pairs

    @property
    def arena(self) -> Arena:
        return self.index.layout.arena()

    def require_generative(self) -> None:
        if not self.generative:
            raise ValueError(
                "generative=True needs an environment that can be sampled at any state, a "
                "TabularEnv or a TabularGameEnv. Pass TabularEnv(TabularMDP.from_gymnasium(env)), "
                "or leave the option out."
            )

    def table(self, strategy: Strategy, side: int = JOINT) -> PolicyTable:
        """`strategy` may cover only the first states."""
        legal = self.arena[side].head(strategy.choices.shape[1])
        size = (*self.action_shape, self.num_actions)[side]
        return PolicyTable(strategy, legal, size, self.horizon, self.kind == "game")

    def policy(self, strategy: Strategy, side: int = JOINT) -> Policy:
        return Policy(self.table(strategy, side))

    def recommendation(self, *strategies: Strategy) -> Policy | tuple[Policy, Policy]:
        """What `Learner.recommend` returns, from a strategy for each side that has a choice."""
        first = self.policy(strategies[0], 0)
        return (first, self.policy(strategies[1], 1)) if self.kind == "game" else first
