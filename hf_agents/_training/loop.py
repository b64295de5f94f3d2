"""The learning loop.

    repeat:
        check   work out the certificate, and stop if its gap is within epsilon and it is safe
        decide  whether to explore or to evaluate a frozen policy, and for how many episodes
        play    those episodes, batch by batch, and stop if the budget ends or a watcher says so

Without an epsilon there is no check, unless a watcher wants to show the bounds.
"""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hf_agents._bounds.certificate import Certificate
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.drivers.driver import Driver
from hf_agents._training.budget import Allowance, Budget
from hf_agents._training.collector import Collector
from hf_agents._training.phases import Evaluating, Exploring, Phase
from hf_agents._training.progress import Watcher
from hf_agents._training.state import AgentState


def train(
    state: AgentState,
    budget: Budget,
    watchers: Sequence[Watcher] = (),
    *,
    certifying: bool = False,
    resuming: bool = False,
    pausing: bool = False,
) -> str:
    """Learn until the budget ends, and return what ended it.

    Args:
        certifying: Whether the recommendation's certificate may end the budget.
        resuming: Whether the caller vouches that nothing has used the environment since the last call.
        pausing: Whether to watch the environment afterwards, so that the next call may go on with
            the running episodes.
    """
    collector = state.collector
    if not resuming:
        collector.begin(must_step=any(watcher.every_step for watcher in watchers))
        if state.assignment and not state.assignment.serves(budget.epsilon):
            state.assignment = None
    allowance = Allowance(budget, state.data)
    target_gap = None if state.learner.staged else budget.epsilon
    schedule = state.mode.schedule(state.problem, target_gap)
    checks = certifying and (target_gap or any(watcher.wants_bounds for watcher in watchers))
    with _deferring_interrupt(collector.driver), _watched_by(watchers, collector, budget, pausing):
        while True:
            certificate = _check(state, watchers) if checks else None
            if certificate and _is_enough(certificate, target_gap):
                return "epsilon"
            decision = schedule.decide(state.recommendation, certificate, allowance.in_episodes())
            phase: Phase = Exploring(state, decision.episodes, budget.epsilon)
            if decision.rollouts is not None:
                phase = Evaluating(state, decision.rollouts, decision.episodes, *decision.stakes)
            if stopped_by := _play(phase, collector, allowance, watchers):
                return stopped_by


def _check(state: AgentState, watchers: Sequence[Watcher]) -> Certificate:
    certificate = state.monitor.with_refutations(state.recommendation.certificate)
    for watcher in watchers:
        watcher.certified(certificate)
    return certificate


def _is_enough(certificate: Certificate, target_gap: float | None) -> bool:
    return (
        target_gap is not None and certificate.gap <= target_gap and certificate.safe is not False
    )


def _play(
    phase: Phase, collector: Collector, allowance: Allowance, watchers: Sequence[Watcher]
) -> str | None:
    """Play one phase. Return what stopped learning, or None if the phase ran to its end."""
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
