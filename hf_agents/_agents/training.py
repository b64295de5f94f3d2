"""The outer loop of learning: checks of the gap, watchers and Ctrl-C."""

import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hf_agents._agents.budget import Budget
from hf_agents._agents.collector import Collector
from hf_agents._certificates.certificate import Certificate
from hf_agents._drivers.assignment import UNLIMITED
from hf_agents._drivers.driver import Driver


class Watcher:
    """Follows a spell of learning."""

    every_step = False  # Whether batches must hold a single step of the environment itself.
    wants_bounds = False  # Whether to certify now and then even without an epsilon.

    def started(self, budget: Budget) -> None:
        pass

    def episodes_allowed(self) -> int:
        """The most episodes that the next batch may hold."""
        return UNLIMITED

    def take_note(self) -> None:
        """Follows each batch, before anyone else can have used the environment."""

    def after_batch(self) -> bool:
        """Return False to stop learning."""
        return True

    def certified(self, certificate: Certificate) -> None:
        pass

    def finished(self) -> None:
        pass


def train(
    collector: Collector,
    budget: Budget,
    certify: Callable[[], Certificate] | None = None,
    watchers: Sequence[Watcher] = (),
    resuming: bool = False,
    steer: Callable[[Certificate, float], int] | None = None,
) -> str:
    """Learn until the budget ends, and return what ended it.

    Unless `resuming`, the user may have stepped the environment, so a new episode begins.
    `steer` is told each certificate and the episodes left, and returns how many to play before the next.
    """
    seen, every_step = collector.experience, any(watcher.every_step for watcher in watchers)
    driver = collector.driver if resuming else collector.begin(budget.epsilon, every_step)
    last_step = seen.timesteps + (UNLIMITED if budget.steps is None else budget.steps)
    last_episode = seen.episodes + (UNLIMITED if budget.episodes is None else budget.episodes)
    target = None if collector.learner.staged else budget.epsilon
    checking = target is not None or any(watcher.wants_bounds for watcher in watchers)
    due = seen.episodes if checking and certify else last_episode + UNLIMITED

    def episodes_left() -> float:
        by_steps = (last_step - seen.timesteps) * (seen.episodes + 1) / (seen.timesteps + 1)
        return min(
            math.inf if budget.steps is None else by_steps,
            math.inf if budget.episodes is None else last_episode - seen.episodes,
        )

    with _deferring_interrupt(driver):
        try:
            for watcher in watchers:
                watcher.started(budget)
            while not driver.interrupted:
                if certify and seen.episodes >= due and not collector.owed:
                    certificate = certify()
                    for watcher in watchers:
                        watcher.certified(certificate)
                    if target is not None and certificate.gap <= target:
                        return "epsilon"
                    due = next_check(seen.episodes, certificate.gap, target)
                    if steer is not None:
                        due = seen.episodes + steer(certificate, episodes_left())
                if seen.timesteps >= last_step:
                    return "steps"
                if seen.episodes >= last_episode:
                    return "episodes"
                steps = 1 if every_step else min(last_step - seen.timesteps, UNLIMITED)
                episodes = (
                    last_episode if collector.owed else min(due, last_episode)
                ) - seen.episodes
                allowed = [watcher.episodes_allowed() for watcher in watchers]
                if not collector.advance(steps, min(episodes, UNLIMITED, *allowed)):
                    return "learner"
                for watcher in watchers:
                    watcher.take_note()
                with collector.tripwire.armed(collector.reclaim_env):
                    if not all([watcher.after_batch() for watcher in watchers]):  # noqa: C419
                        return "callback"
        finally:
            for watcher in watchers:
                watcher.finished()
    raise KeyboardInterrupt


def next_check(episodes: int, gap: float, target: float | None) -> int:
    """A gap seldom shrinks faster than 1/episodes, so checking sooner would be wasted."""
    growth = 1.3 if target is None else min(1.3, max(1.01, gap / target))
    if target is not None and gap > 5 * target and episodes < 256:
        growth = 2  # A check then costs more than the episodes that it could save.
    return max(episodes + 1, math.ceil(episodes * growth))


@contextmanager
def _deferring_interrupt(driver: Driver) -> Iterator[None]:
    """Let Ctrl-C wait for the end of a step, so that no table is left half updated.

    A second Ctrl-C does not wait.
    """
    in_charge = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not in_charge or threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(*_: Any) -> None:
        if driver.interrupted:
            raise KeyboardInterrupt
        driver.interrupted = True

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if driver.interrupted:
        raise KeyboardInterrupt
