"""Stops learning for a total that seems to have no value: nothing ends, or a loop gains for ever."""

import numpy as np

from hf_agents._core.layout import START
from hf_agents._core.objectives import NeverEndsError
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.exact.total_reward import has_gaining_loop
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._training.progress import Watcher
from hf_agents._training.state import AgentState
from hf_envs._inputs import MAX_HORIZON

_STEPS = 100_000  # The evidence that is enough while play goes on.
_STEPS_AT_LAST = 5000  # The evidence that is enough once the budget has run out.
_STEPS_UNEXPLORED = 1_000_000  # With untried pairs left, the end may still be found.


class TerminationCheck(Watcher):
    """Raises a `NeverEndsError`. For a fixed policy it asks only whether any episode ends."""

    def __init__(self, state: AgentState, is_fixed_policy: bool = False) -> None:
        self._state, self._data, self._is_fixed_policy = state, state.data, is_fixed_policy
        self._first, self._due = self._data.timesteps, 0.0

    def episodes_allowed(self) -> int:
        return 1 + self._data.episodes // 4  # The limit on an episode's length changes in between.

    def after_batch(self) -> bool:
        if self._data.timesteps >= max(self._due, self._first + _STEPS):
            self._due = 2.0 * self._data.timesteps
            self._check(_STEPS)
        return True

    def check_at_last(self) -> None:
        if self._data.timesteps >= self._first + _STEPS_AT_LAST:
            self._check(_STEPS_AT_LAST)

    def _check(self, evidence: int) -> None:
        data = self._data
        explored = self._is_fixed_policy or data.counts.visits.all()
        # Self-loops alone show that nothing ends only once they outlast any horizon.
        steps = data.timesteps if data.timesteps > 10 * MAX_HORIZON else steps_taken(self._state)
        if not data.longest and steps >= (evidence if explored else _STEPS_UNEXPLORED):
            raise NeverEndsError(f"No episode has ended in {data.timesteps:,} steps.")
        if (
            self._state.problem.objective.kind == "mdp"
            and not self._is_fixed_policy
            and self._gains(evidence // 100)
        ):
            raise NeverEndsError("Some loop seems to gain without limit, and need never end.")

    def _gains(self, least_visits: int) -> bool:
        """Whether some well-tried loop gains, even if losses are three standard errors likelier."""
        counts = self._data.counts
        low, high = counts.reward_span or (0, 0)
        if high <= 0:
            return False
        mdp = EmpiricalModel.of(counts, least_visits).with_untried_staying(-1).mdp()
        rewards = mdp.rewards + 3 * min(low, 0) / np.sqrt(np.maximum(counts.visits, 1))
        return has_gaining_loop(mdp._replace(rewards=rewards))


def steps_taken(state: AgentState) -> int:
    """The steps so far, less any self-loops of the simulator, which draws whole runs of them at once."""
    data = state.data
    if not isinstance(state.collector.driver, Simulator):
        return data.timesteps
    entries = data.counts.entries[data.counts.entries["pair"] != START]
    moves = entries["successor"] != data.index.layout.owners()[entries["pair"]]
    return int(entries["count"] @ (moves | (entries["cell"] != 0)))
