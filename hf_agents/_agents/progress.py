"""Watchers that show how learning goes."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hf_agents._agents.session import Session
from hf_agents._agents.training import Budget, Watcher
from hf_agents._planning.certificate import Certificate


class ProgressBar(Watcher):
    """Episodes, the stage and the gap, on standard error: live in a terminal, else line by line."""

    wants_bounds = True

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first = session.timesteps, session.episodes
        self._gap: float | None = None
        self._logged = 0, ""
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
        episodes, stage = self._session.episodes, self._session.learner.status()
        if self._live:
            self._display.update(self._bar, completed=self._share_done(), description=self._text())
        elif episodes > 3 * self._logged[0] or stage != self._logged[1]:
            self._logged = episodes, stage
            self._display.console.print(self._text(), soft_wrap=True)
        return True

    def finished(self) -> None:
        if self._live:
            self._display.stop()

    def _text(self) -> str:
        session = self._session
        parts = [f"{session.timesteps:,} steps"]
        if session.task.horizon is not None:
            parts.insert(0, f"{session.episodes:,} episodes")
        if self._gap is not None:
            parts.append(f"gap {self._gap:.4g}")
        return ", ".join(filter(None, [*parts, session.learner.status()]))

    def _share_done(self) -> float:
        steps, episodes, epsilon = self._budget
        shares = [0.0]
        if steps:
            shares.append((self._session.timesteps - self._first[0]) / steps)
        if episodes:
            shares.append((self._session.episodes - self._first[1]) / episodes)
        if epsilon and self._gap:
            shares.append(min(1.0, epsilon / self._gap) ** 2)  # The gap falls like 1/√episodes.
        return max(shares)


class EveryEpisodes(Watcher):
    """Does something once at least `interval` more episodes have finished."""

    def __init__(self, session: Session, interval: int, action: Callable[[], None]) -> None:
        self._session, self._interval, self._action = session, interval, action
        self._due = session.episodes + interval

    def episodes_allowed(self) -> int:
        return self._due - self._session.episodes

    def after_batch(self) -> bool:
        if self._session.episodes >= self._due:
            self._due = self._session.episodes + self._interval
            self._action()
        return True
