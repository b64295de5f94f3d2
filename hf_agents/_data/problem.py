"""`Problem`: a dataset with its objective, declarations and split of delta. It needs no environment."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.layout import JOINT, Arena, Layout
from hf_agents._core.objectives import Objective
from hf_agents._core.split import Split
from hf_agents._data.counts import ENTRY, Counts
from hf_agents._data.dataset import Dataset
from hf_agents._data.states import StateIndex
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import MAX_HORIZON, Range


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a plan or a certificate depends on. A user's learner sees it through `Task`."""

    data: Dataset
    objective: Objective
    declared: Declarations
    split: Split
    generative: bool = False  # Whether the environment can be sampled at any state.
    time_limit: int | None = None  # The environment's own time limit.
    omitted: np.ndarray | None = None  # Flags the pairs that reward-free exploration left out.

    @property
    def is_game(self) -> bool:
        return self.objective.is_game

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon

    @property
    def steps(self) -> int:
        """How far to plan ahead. For a total, that is as far as an episode may run."""
        return self._episode_limit if self.objective.is_total else self.objective.steps

    @property
    def sides(self) -> tuple[int, ...]:
        """The players who have a choice."""
        return (0, 1) if self.is_game else (0,)

    @property
    def index(self) -> StateIndex:
        return self.data.index

    @property
    def counts(self) -> Counts:
        return self.data.counts

    @property
    def layout(self) -> Layout:
        return self.data.index.layout

    @property
    def arena(self) -> Arena:
        return self.layout.arena()

    @property
    def num_states(self) -> int:
        return self.layout.num_states

    @property
    def num_pairs(self) -> int:
        return self.layout.num_pairs

    @property
    def action_shape(self) -> tuple[int, int]:
        return self.layout.action_shape

    @property
    def num_actions(self) -> int:
        return math.prod(self.action_shape)

    @property
    def episode_steps(self) -> int | None:
        """The number of steps after which an episode is reset."""
        if not self.objective.is_infinite:
            return self.horizon
        return min(self._episode_limit, self.time_limit or MAX_HORIZON)

    @property
    def _episode_limit(self) -> int:
        data = self.data
        steps = self.objective.episode_limit(data.episodes, data.timesteps, data.longest)
        # To reach its end, an episode may have to pass through every state.
        return steps + self.num_states if self.objective.is_total else steps

    def require_generative(self) -> None:
        if not self.generative:
            raise ValueError(
                "generative=True needs an environment that can be sampled at any state, a "
                "TabularEnv or a TabularGameEnv. Pass TabularEnv(TabularMDP.from_gymnasium(env)), "
                "or leave the option out."
            )

    def with_entries(self, entries: np.ndarray, span: Range | None = None) -> "Problem":
        """The same problem with other counts, which is for planning on and not for adding to."""
        data = copy.copy(self.data)
        data.counts = Counts(self.layout)
        data.counts.load_state_dict(
            {name: entries[name] for name in ENTRY.names or ()}
            | {"reward_span": span or self.counts.reward_span}
        )
        return replace(self, data=data)

    def table(self, strategy: Strategy, side: int = JOINT) -> PolicyTable:
        """The policy table of one side's `strategy`, which need not cover the newest states."""
        legal = self.arena[side].head(strategy.choices.shape[1])
        size = (*self.action_shape, self.num_actions)[side]
        return PolicyTable(
            strategy, legal, size, self.horizon, None if self.is_game else np.zeros(size)
        )

    def policy(self, strategy: Strategy, side: int = JOINT) -> Policy:
        return Policy(self.table(strategy, side))

    def recommendation(self, *strategies: Strategy) -> Policy | tuple[Policy, Policy]:
        """What `Learner.recommend` returns, from a strategy for each side that has a choice."""
        first = self.policy(strategies[0], 0)
        return (first, self.policy(strategies[1], 1)) if self.is_game else first
