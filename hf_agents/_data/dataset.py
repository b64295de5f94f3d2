"""The dataset: all the samples, whether they came from an environment or from a log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.keys import Fingerprints
from hf_agents._core.layout import END, START, Layout
from hf_agents._core.objectives import Objective
from hf_agents._data.candidates import Candidate, HeldOut, Rollouts
from hf_agents._data.context_counts import ContextCounts
from hf_agents._data.costs import CostCounts
from hf_agents._data.counts import Counts, Samples
from hf_agents._data.states import StateIndex
from hf_envs._inputs import Range, as_count
from hf_envs._spaces import Codec

NO_SEED = -1
# A reset has the pair START. Without a seed, it goes on with the random numbers of the event before.
EVENT = np.dtype(
    [("seed", "i8"), ("pair", "i8"), ("successor", "i8"), ("reward", "f8"), ("cost", "f8")]
)
_MOST_EVENTS = 4000

# The placeholder state. Without a declared space, it stands for any state that the data do not name.
PLACEHOLDER = 0
_RECENT_RETURNS = 4096


class Recording:
    """Every reset and step of one environment, in order, until there are enough."""

    def __init__(self) -> None:
        self.events: list[Any] = []  # Tuples with the fields of `EVENT`.
        self.has_room = True

    def add_reset(self, seed: int | None, state: int) -> None:
        self._add(NO_SEED if seed is None else seed, START, state, 0.0, 0.0)

    def add_step(self, pair: int, successor: int, reward: float, cost: float) -> None:
        self._add(NO_SEED, pair, successor, reward, cost)

    def _add(self, seed: int, pair: int, successor: int, reward: float, cost: float) -> None:
        if self.has_room:
            self.events.append((seed, pair, successor, reward, cost))
            self.has_room = len(self.events) < _MOST_EVENTS

    def state_dict(self) -> dict[str, np.ndarray]:
        events = np.array(self.events, EVENT)
        return {name: events[name].copy() for name in EVENT.names or ()}

    def load_state_dict(self, state: dict[str, np.ndarray], layout: Layout) -> None:
        events = np.zeros(len(state["pair"]), EVENT)
        for name in EVENT.names or ():
            events[name] = state[name]
        valid = (events["pair"] >= START) & (events["pair"] < layout.num_pairs)
        valid &= (events["successor"] >= END) & (events["successor"] < layout.num_states)
        if not valid.all():
            raise ValueError("its recording does not match its states")
        self.events, self.has_room = events.tolist(), len(events) < _MOST_EVENTS


@dataclass(eq=False)
class Dataset:
    """Samples, and the facts about how they were gathered that bounds and estimates depend on.

    Attributes:
        index: The number of each state and pair.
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

    def forget_states(self, index: StateIndex, horizon: int | None) -> None:
        """Go on with other states. Only the totals of the play so far are kept."""
        self.index, self.by_context = index, ContextCounts(horizon)
        self.counts, self.recording, self.candidates = Counts(index.layout), Recording(), []
        self.unordered, self.batches = 0, self.batches + 1

    @property
    def may_hide_successors(self) -> bool:
        return len(self.hidden) > 0

    @property
    def why_no_start(self) -> str | None:
        """Why there can be no certificate, if nothing tells where episodes start."""
        if not self.why_no_episodes or self.given_start is not None or len(self.behaviour_returns):
            return None
        return (
            "There is no certificate, since the log does not tell where episodes start: "
            f"{self.why_no_episodes}. Add a column episode, or pass Log(..., initial=STATE) "
            "(--initial STATE)."
        )

    @property
    def state_visits(self) -> np.ndarray:
        """The number of samples of each state."""
        layout = self.index.layout
        return np.bincount(layout.owners(), self.counts.visits, layout.num_states)

    @property
    def rollouts(self) -> list[Rollouts]:
        """The Monte Carlo evaluations kept: the earlier one with the best bound, then the latest."""
        return [each for each in self.candidates if isinstance(each, Rollouts)]

    @property
    def next_rollouts_number(self) -> int:
        return 1 + max((each.number for each in self.rollouts), default=0)

    def add(self, samples: Samples) -> None:
        batch = samples.batch
        self.counts.add(batch)
        if samples.histories is not None:
            self.by_context.add(batch, samples.histories)
        if samples.costs is not None and len(samples.costs):
            self.costs.add(samples)
        for candidate in self.candidates:
            if isinstance(candidate, HeldOut):
                candidate.later.add(batch)
        self.longest = int((batch.steps[batch.next_states == END] + 1).max(initial=self.longest))
        self.batches += 1
        self.episodes += batch.episodes
        self.timesteps += int(batch.counts.sum())
        self.total_reward += float(batch.rewards @ batch.counts)

    def add_returns(self, returns: Any, exact: Any = ()) -> None:
        """Record returns. `exact` lists those that are more than lower bounds."""
        self.recent_returns = np.append(self.recent_returns, returns)[-_RECENT_RETURNS:]
        if len(exact):
            low, high = self.return_span or (math.inf, -math.inf)
            self.return_span = min(low, float(exact.min())), max(high, float(exact.max()))

    def start_distribution(self) -> np.ndarray:
        """The given or empirical start distribution, or failing both the states' visit frequencies."""
        entries, layout = self.counts.entries, self.index.layout
        starts = entries[entries["pair"] == START]
        if self.given_start is not None:
            weights = padded(self.given_start, layout.num_states)
        elif len(starts):
            weights = np.bincount(starts["successor"], starts["count"], layout.num_states)
        else:
            weights = self.state_visits
        return weights / (weights.sum() or 1)
