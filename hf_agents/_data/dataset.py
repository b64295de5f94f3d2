"""The dataset: all the samples, whether they came from an environment or from a log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.fingerprints import Fingerprints
from hf_agents._core.layout import END, START
from hf_agents._core.terms import Objective
from hf_agents._data.candidates import Candidate, HeldOut, Rollouts
from hf_agents._data.context_counts import ContextCounts
from hf_agents._data.costs import CostCounts
from hf_agents._data.counts import Batch, Counts
from hf_agents._data.recording import Recording
from hf_agents._data.states import StateIndex
from hf_envs._inputs import Range, as_count
from hf_envs._spaces import Codec

# The placeholder state. Without a declared space, it stands for any state that the data do not name.
PLACEHOLDER = 0
_RECENT_RETURNS = 4096


@dataclass(eq=False)
class Dataset:
    """Samples, and facts about how they were gathered. Bounds know nothing else of their source.

    Attributes:
        by_context: Counts by time step and by history, for the test of the Markov property.
        costs: Empty without a cost limit.
        declared_space: Whether the states and actions come from spaces that were fixed before the
            samples. If not, there are only those that the samples name.
        hidden: Placeholder states, each of which stands for a successor that was not recorded.
        unordered: The number of states, counting from state 0, whose order of discovery is unknown.
        given_start: The start distribution, if it was given and not sampled.
        inferred_horizon: Whether the horizon, or the lack of one, was inferred from a log.
        inferred_time_limit: The time limit that was inferred from the samples: 0 if none was found,
            and None if none was sought. Transitions at the limit's last step were left out.
        why_no_episodes: Why the transitions do not form episodes, if they do not.
        concurrent: The most episodes that have run at once.
    """

    index: StateIndex
    by_context: ContextCounts
    costs: CostCounts
    declared_space: bool = True
    hidden: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    unordered: int = 0
    given_start: np.ndarray | None = None
    inferred_horizon: bool = False
    inferred_time_limit: int | None = None
    why_no_episodes: str = ""
    concurrent: int = 1

    def __post_init__(self) -> None:
        self.counts = Counts(self.index.layout)
        self.recording = Recording()
        self.batches = self.episodes = self.timesteps = 0
        self.total_reward = 0.0
        self.longest = 0  # About the length of the longest episode that has terminated.
        self.recent_returns = np.zeros(0)  # NaN for an episode that was abandoned.
        self.return_span: Range | None = None  # The least and the greatest return seen.
        # Each logged episode's return, and its length if it was truncated, or 0 if it is complete.
        self.behaviour_returns = np.zeros((0, 2))
        self.behaviour_last_pairs = np.zeros(0, np.int64)  # Of those episodes, or -1 if unknown.
        # The discounted number of steps, within the horizon, that those episodes spent on each pair.
        # The last entry is for their steps that may have happened, but were not counted.
        self.behaviour_steps = np.zeros(1)
        self.candidates: list[Candidate] = []
        # These keep an episode from being counted twice.
        self.fingerprints: list[Fingerprints] = []
        self.readings: list[str] = []  # How each log and its objective were read, in words.

    @classmethod
    def empty(
        cls,
        observations: Sequence[Codec],
        actions: Sequence[Codec],
        objective: Objective,
        max_states: Any,
        **facts: Any,
    ) -> "Dataset":
        steps = objective.horizon if objective.step_dependent else None
        index = StateIndex(observations, actions, as_count(max_states, "max_states"), steps)
        return cls(index, ContextCounts(objective.horizon), CostCounts(objective.horizon), **facts)

    @property
    def may_hide_successors(self) -> bool:
        return len(self.hidden) > 0

    @property
    def rollouts(self) -> list[Rollouts]:
        """The Monte Carlo evaluations kept: the earlier one with the best bound, then the latest."""
        return [each for each in self.candidates if isinstance(each, Rollouts)]

    def add(self, batch: Batch, histories: np.ndarray | None = None) -> None:
        """Count a batch. Pass each row's `HISTORY` only if no rows were merged."""
        self.counts.add(batch)
        if histories is not None:
            self.by_context.add(batch, histories)
        for candidate in self.candidates:
            if isinstance(candidate, HeldOut):
                candidate.later.add(batch)
        self.longest = int((batch.steps[batch.next_states == END] + 1).max(initial=self.longest))
        self.batches += 1
        self.episodes += batch.episodes
        self.timesteps += int(batch.counts.sum())
        self.total_reward += float(batch.rewards @ batch.counts)

    def add_returns(self, returns: Any, whole: Any = ()) -> None:
        """Record returns. `whole` lists those that are exact, rather than only lower bounds."""
        self.recent_returns = np.append(self.recent_returns, returns)[-_RECENT_RETURNS:]
        if len(whole):
            low, high = self.return_span or (math.inf, -math.inf)
            self.return_span = min(low, float(whole.min())), max(high, float(whole.max()))

    def start_distribution(self) -> np.ndarray:
        """The given or empirical start distribution, or failing both the states' visit frequencies."""
        entries, layout = self.counts.entries, self.index.layout
        starts = entries[entries["pair"] == START]
        if self.given_start is not None:
            weights = padded(self.given_start, layout.num_states)
        elif len(starts):
            weights = np.bincount(starts["successor"], starts["count"], layout.num_states)
        else:
            weights = np.bincount(layout.owners(), self.counts.visits)
        return weights / (weights.sum() or 1)
