"""All that has been seen, from whatever source."""

from typing import Any

from hf_agents._core.counts import Batch, Counts
from hf_agents._core.states import StateIndex


class Experience:
    def __init__(self, index: StateIndex) -> None:
        self.index, self.counts = index, Counts(index.layout)
        self.episodes = self.timesteps = 0
        self.total_reward = 0.0

    def add(self, batch: Batch) -> None:
        self.counts.add(batch)
        self.episodes += batch.episodes
        self.timesteps += int(batch.counts.sum())
        self.total_reward += float(batch.rewards @ batch.counts)

    def state_dict(self) -> dict[str, Any]:
        totals = {name: getattr(self, name) for name in ("episodes", "timesteps", "total_reward")}
        tables = {"states": self.index.state_dict(), "counts": self.counts.state_dict()}
        return {**tables, "progress": totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.index.load_state_dict(state["states"])
        self.counts.load_state_dict(state["counts"])
        totals = state["progress"]
        self.episodes, self.timesteps = int(totals["episodes"]), int(totals["timesteps"])
        self.total_reward = float(totals["total_reward"])
