"""Watchers, which are called during `learn` to show progress, run callbacks or keep a history."""

import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hf_agents._bounds.certificate import Certificate
from hf_agents._display.text import counted
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._training.budget import Budget
from hf_agents._training.state import AgentState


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
        if state.problem.objective.has_values:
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


class EveryEpisodes(Watcher):
    """Does something once at least `interval` more episodes have finished."""

    def __init__(self, state: AgentState, interval: int, action: Callable[[], None]) -> None:
        self._data, self._interval, self._action = state.data, interval, action
        self._due = state.data.episodes + interval

    def episodes_allowed(self) -> int:
        return self._due - self._data.episodes

    def after_batch(self) -> bool:
        if self._data.episodes >= self._due:
            self._due = self._data.episodes + self._interval
            self._action()
        return True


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
