"""Watchers follow a call to `learn`, to show progress, keep a history or stop a hopeless task."""

import time
from collections.abc import Callable

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hf_agents._bounds.certificate import Certificate
from hf_agents._core.layout import START
from hf_agents._core.objectives import NeverEndsError
from hf_agents._display.text import counted
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.exact.total_reward import has_gaining_loop
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._training.budget import Budget
from hf_agents._training.state import AgentState
from hf_envs._inputs import MAX_HORIZON

_STEPS = 100_000  # The evidence that is enough while play goes on.
_STEPS_AT_LAST = 5000  # The evidence that is enough once the budget has run out.
_STEPS_UNEXPLORED = 1_000_000  # With untried pairs left, the end may still be found.


class Watcher:
    """Follows one call to `learn`."""

    every_step = False  # Whether batches must hold a single step of the environment itself.
    wants_bounds = False  # Whether to certify now and then even without an epsilon.

    def started(self, budget: Budget) -> None:
        pass

    def episodes_allowed(self) -> int:
        """The most episodes that the next batch may hold."""
        return UNLIMITED

    def read_batch(self) -> None:
        """Called after each batch, before any callback can have used the environment."""

    def after_batch(self) -> bool:
        """Return False to stop learning."""
        return True

    def certified(self, certificate: Certificate) -> None:
        pass

    def finished(self) -> None:
        pass


class ProgressBar(Watcher):
    """Shows episodes, stage and gap on standard error: live in a terminal, else line by line."""

    wants_bounds = True

    def __init__(self, state: AgentState) -> None:
        self._state, self._data = state, state.data
        self._first = self._data.timesteps, self._data.episodes
        self._gap: float | None = None
        self._printed = 0, ""
        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        console = Console(stderr=True, highlight=False, markup=False)
        self._live = console.is_terminal or console.is_jupyter
        self._display = Progress(*columns, console=console, disable=not self._live)

    def started(self, budget: Budget) -> None:
        self._budget = budget
        self._bar = self._display.add_task("", total=1)
        if self._live:
            self._display.start()

    def certified(self, certificate: Certificate) -> None:
        self._gap = certificate.gap
        self.after_batch()

    def after_batch(self) -> bool:
        episodes, stage = self._data.episodes, self._state.learner.status()
        if self._live:
            self._display.update(self._bar, completed=self._share_done(), description=self._text())
        elif episodes > 3 * self._printed[0] or stage != self._printed[1]:
            self._printed = episodes, stage
            self._display.console.print(self._text(), soft_wrap=True)
        return True

    def finished(self) -> None:
        if self._live:
            self._display.stop()

    def _text(self) -> str:
        state = self._state
        parts = [f"{counted(state.data.timesteps, 'step')}"]
        if state.problem.objective.is_episodic:
            parts.insert(0, f"{counted(state.data.episodes, 'episode')}")
        if self._gap is not None:
            parts.append(f"gap {self._gap:.4g}")
        return ", ".join(filter(None, [*parts, state.learner.status()]))

    def _share_done(self) -> float:
        steps, episodes, epsilon = self._budget
        shares = [0.0]
        if steps:
            shares.append((self._data.timesteps - self._first[0]) / steps)
        if episodes:
            shares.append((self._data.episodes - self._first[1]) / episodes)
        if epsilon and self._gap:
            shares.append(min(1.0, epsilon / self._gap) ** 2)  # The gap falls like 1/√episodes.
        return max(shares)


class History(Watcher):
    """Keeps the certificates, and calls `hook` after each batch."""

    def __init__(self, hook: Callable[[], object] | None = None) -> None:
        self.certificates: list[Certificate] = []
        self.stopped_by: str | None = None
        self._hook, self._began, self.seconds = hook, time.perf_counter(), 0.0

    def certified(self, certificate: Certificate) -> None:
        self.certificates.append(certificate)

    def after_batch(self) -> bool:
        if self._hook is not None:
            self._hook()
        return True

    def finished(self) -> None:
        self._hook, self.seconds = None, time.perf_counter() - self._began


class TerminationCheck(Watcher):
    """Raises a `NeverEndsError` if a total seems to have no value: nothing ends, or a loop gains.

    For a fixed policy it asks only whether any episode ends.
    """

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
        has_states = not data.index.is_continuous  # Those observations are all counted as one.
        explored = self._is_fixed_policy or (has_states and data.counts.visits.all())
        # Self-loops alone show that nothing ends only once they outlast any horizon.
        steps = data.timesteps if data.timesteps > 10 * MAX_HORIZON else steps_taken(self._state)
        if not data.longest and steps >= (evidence if explored else _STEPS_UNEXPLORED):
            raise NeverEndsError(f"No episode has ended in {data.timesteps:,} steps.")
        may_loop = self._state.problem.objective.kind == "mdp" and not self._is_fixed_policy
        if may_loop and has_states and self._gains(evidence // 100):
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
