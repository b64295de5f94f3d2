"""The base of the model-free baselines: tables that grow with the pairs, and when to replan."""

from typing import Any

import numpy as np

from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._policies.strategy import Strategy


class ModelFree(BuiltInLearner):
    """Keeps named tables whose first axis runs over pairs."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        self._tables: dict[str, np.ndarray] = {}

    def table(self, name: str, fill: Any, *shape: int) -> np.ndarray:
        """The table, with `fill` for any pairs that are new to it."""
        known = self._tables.get(name, np.zeros((0, *shape)))
        if missing := self._problem.num_pairs - len(known):
            known = np.concatenate([known, np.full((missing, *shape), fill, float)])
        self._tables[name] = known
        return known

    def follow(self, joint: Strategy, now: Moment) -> Plan:
        """Play `joint` until a count has grown by a quarter. The updates then follow, in order."""
        counts, episodes = self._problem.counts.visits, 1 + now.episodes // 100
        visits = np.maximum(counts // 4, 1 + len(counts) // 500)  # Large tables are slow to replan.
        return Plan(self._problem.policy(joint), visits, episodes=episodes, ordered=True)

    def state_dict(self) -> dict[str, Any]:
        return dict(self._tables)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, table in state.items():
            if table.dtype != float or len(table) > self._problem.num_pairs:
                raise ValueError(f"its table {name!r} does not match its states")
        self._tables = {name: table.copy() for name, table in state.items()}
