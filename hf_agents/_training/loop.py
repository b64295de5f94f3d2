"""The learning loop.

    repeat:
        check   work out the certificate, and stop if its gap is within epsilon and it is safe
        decide  whether to explore or to evaluate a frozen policy, and for how many episodes
        play    those episodes, batch by batch, and stop if the budget ends or a watcher says so

Without an epsilon there is no check, unless a watcher wants to show the bounds.
"""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hf_agents._bounds.certificate import Certificate
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.drivers.driver import Driver
from hf_agents._training.budget import Allowance, Budget
from hf_agents._training.collector import Collector
from hf_agents._training.phases import Evaluating, Exploring, Phase
from hf_agents._training.progress import Watcher
from hf_agents._training.schedule import Decision, until_next_check

# Decides from the certificate, epsilon, and the budget's episodes used and left.
Schedule = Callable[[Certificate | None, float | None, int, float], Decision]


def train(
    collector: Collector,
    budget: Budget,
    certify: Callable[[], Certificate] | None = None,
    watchers: Sequence[Watcher] = (),
    schedule: Schedule | None = None,
    resuming: bool = False,
    pausing: bool = False,
) -> str:
    """Learn until the budget ends, and return what ended it. Without a `schedule` it only explores.

    With `pausing`, the next call goes on with the running episodes if nothing uses the environment
    meanwhile. With `resuming`, the caller vouches that nothing has.
    """
    if not resuming:
        collector.begin(budget.epsilon, any(watcher.every_step for watcher in watchers))
    data, allowance = collector.data, Allowance(budget, collector.data)
    epsilon = None if collector.learner.staged else budget.epsilon
    checking = epsilon is not None or any(watcher.wants_bounds for watcher in watchers)

    with _deferring_interrupt(collector.driver), _watched_by(watchers, collector, budget, pausing):
        while True:
            decision, certificate = Decision(UNLIMITED), None
            if certify and checking:
                certificate = collector.recorder.with_refutations(certify())
                for watcher in watchers:
                    watcher.certified(certificate)
                if (
                    epsilon is not None
                    and certificate.gap <= epsilon
                    and certificate.safe is not False
                ):
                    return "epsilon"
                decision = Decision(until_next_check(data.episodes, certificate.gap, epsilon))
            if schedule:
                decision = schedule(certificate, epsilon, *allowance.episodes_used_and_left())

            phase: Phase = Exploring(collector, decision.episodes)
            if decision.rollouts is not None:
                phase = Evaluating(collector, decision.rollouts, decision.episodes, *decision[2:])
            if stopped_by := _play(phase, collector, allowance, watchers):
                return stopped_by


def _play(
    phase: Phase, collector: Collector, allowance: Allowance, watchers: Sequence[Watcher]
) -> str | None:
    """Play one phase. Returns what stopped learning, or None if the phase ran to its end."""
    most_steps = 1 if any(watcher.every_step for watcher in watchers) else UNLIMITED
    while not phase.finished:
        if allowance.steps <= 0:
            return "steps"
        if allowance.episodes <= 0:
            return "episodes"
        episodes = min([allowance.episodes, *(each.episodes_allowed() for each in watchers)])
        if not phase.play(min(allowance.steps, most_steps), episodes):
            return "learner"
        for watcher in watchers:
            watcher.read_batch()
        with collector.outside_use.watching(phase.reclaim_env):
            if not all([watcher.after_batch() for watcher in watchers]):  # noqa: C419
                return "callback"
        if collector.driver.interrupted:
            raise KeyboardInterrupt
    return None


@contextmanager
def _watched_by(
    watchers: Sequence[Watcher], collector: Collector, budget: Budget, pausing: bool
) -> Iterator[None]:
    """A watcher may use the environment as it starts or finishes, too."""
    try:
        with collector.outside_use.watching(collector.reclaim_env):
            for watcher in watchers:
                watcher.started(budget)
        yield
        if pausing:
            collector.pause()
    finally:
        for watcher in watchers:
            watcher.finished()


@contextmanager
def _deferring_interrupt(driver: Driver) -> Iterator[None]:
    """Let Ctrl-C wait for the end of a step, so that no table is left half updated.

    A second Ctrl-C does not wait.
    """
    default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not default_handler or threading.current_thread() is not threading.main_thread():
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
