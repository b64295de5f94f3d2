"""All that has been seen, from whatever source."""

import math
from typing import Any

import numpy as np

from hf_agents._core.counts import Batch, Counts
from hf_agents._core.logged import Logged
from hf_agents._core.states import StateIndex
from hf_agents._core.step_counts import StepCounts
from hf_agents._core.trial import Trial
from hf_envs._inputs import Range, as_range

_WINDOW = 4096


class Experience:
    def __init__(self, index: StateIndex, horizon: int | None) -> None:
        self.index, self.counts, self.by_step = index, Counts(index.layout), StepCounts(horizon)
        self.episodes = self.timesteps = 0
        self.total_reward = 0.0
        self.recent_returns = np.zeros(0)  # NaN for an episode that was abandoned.
        self.return_span: Range | None = None  # The least and the greatest return seen.
        self.trials: list[Trial] = []  # The best-proved earlier one, if any, and the latest.
        self.logged = Logged()

    def add(self, batch: Batch, by_step: bool = False) -> None:
        """`by_step` unless rows of different steps were merged."""
        self.counts.add(batch)
        if by_step:
            self.by_step.add(batch, self.counts)
        self.episodes += batch.episodes
        self.timesteps += int(batch.counts.sum())
        self.total_reward += float(batch.rewards @ batch.counts)

    def add_returns(self, returns: Any, whole: Any = ()) -> None:
        """`whole` are those that are known exactly, and not only from below."""
        self.recent_returns = np.append(self.recent_returns, returns)[-_WINDOW:]
        if len(whole):
            low, high = self.return_span or (math.inf, -math.inf)
            self.return_span = min(low, float(whole.min())), max(high, float(whole.max()))

    def state_dict(self) -> dict[str, Any]:
        totals = {name: getattr(self, name) for name in ("episodes", "timesteps", "total_reward")}
        return {
            "states": self.index.state_dict(),
            "counts": self.counts.state_dict(),
            "by_step": self.by_step.state_dict(),
            "returns": {"recent": self.recent_returns, "span": self.return_span},
            "trials": [trial.state_dict() for trial in self.trials],
            "progress": totals,
            "logged": self.logged.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.index.load_state_dict(state["states"])
        self.counts.load_state_dict(state["counts"])
        layout, totals = self.index.layout, state["progress"]
        self.by_step.load_state_dict(state["by_step"], layout.num_pairs)
        self.recent_returns = state["returns"]["recent"].astype(float).ravel()
        self.return_span = as_range(state["returns"]["span"], "span")
        self.trials = [Trial.from_state_dict(each, layout.arena()[0]) for each in state["trials"]]
        self.episodes, self.timesteps = int(totals["episodes"]), int(totals["timesteps"])
        self.total_reward = float(totals["total_reward"])
        self.logged = Logged.from_state_dict(state["logged"], layout)
