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
from functools import partial
from typing import Any

import numpy as np

from hf_agents._bounds.candidates import merit
from hf_agents._bounds.certificate import Certificate, nothing_is_proved
from hf_agents._data.candidates import Rollouts
from hf_agents._data.counts import Samples
from hf_agents._learners.horizon_free import HorizonFree
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.registry import learns_continuous
from hf_agents._policies.policy import Policy
from hf_agents._sources.drivers.assignment import UNLIMITED, Assignment
from hf_agents._sources.drivers.driver import TOTAL, Driver
from hf_agents._training.budget import Allowance, Budget, gap_cannot_close
from hf_agents._training.collector import Collector
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import Watcher
from hf_envs._encoders import ContinuousSpaceError

_MOST_EMPTY_PLANS = 1000


class Exploring:
    """Follows the learner's plans for a given number of episodes."""

    def __init__(self, state: AgentState, episodes: int, epsilon: float | None) -> None:
        self._state, self._epsilon = state, epsilon
        self._last_episode, self._empty_plans = state.data.episodes + episodes, 0

    @property
    def finished(self) -> bool:
        return self._state.data.episodes >= self._last_episode

    def play(self, steps: int, episodes: int) -> bool:
        """Play one batch within these limits. Return False if the learner has finished."""
        state = self._state
        episodes = min(episodes, self._last_episode - state.data.episodes)
        if state.assignment is None or state.assignment.finished:
            state.assignment, state.num_plans = None, state.num_plans + 1
            now = Moment(
                *state.start_or_resume(), state.data.episodes, state.data.timesteps, self._epsilon
            )
            if (plan := state.learner.plan(now)) is None:
                return False
            if plan.samples is not None:
                self._sample_everywhere(plan.samples)
                return True
            state.assignment = Assignment(plan, state.problem, self._epsilon)
            if now.step > 0 and (plan.restart or now.step >= state.assignment.last_step):
                state.collector.driver.restart()
                steps = 0  # That episode may have been the last of the budget.
        self._require_progress(len(state.play(steps, episodes, state.on_returns).pairs))
        return True

    def _sample_everywhere(self, samples: int) -> None:
        self._state.problem.require_generative()
        assert self._state.collector.simulator is not None
        self._state.record(
            Samples(batch := self._state.collector.simulator.sample_everywhere(samples))
        )
        self._require_progress(len(batch.pairs))

    def _require_progress(self, rows: int) -> None:
        self._empty_plans = 0 if rows else self._empty_plans + 1
        if self._empty_plans >= _MOST_EMPTY_PLANS:
            raise RuntimeError(
                f"{type(self._state.learner).__name__} keeps making plans that allow no step. Give the "
                "current state's action at least one visit, step and episode."
            )

    def reclaim_env(self) -> None:
        self._state.collector.reclaim_env()


class PlayingRollouts:
    """Monte Carlo evaluation: plays a frozen policy for a given number of episodes.

    Each episode is assigned to the rollouts before it begins. While it runs they count it as
    unfinished, and so at the worst return. Their bound then holds whenever play stops, and for
    whatever reason.
    """

    def __init__(
        self,
        state: AgentState,
        rollouts: Rollouts,
        episodes: int,
        stake: float,
        cost_stake: float = 0.0,
    ) -> None:
        self._state, self._rollouts, problem = state, rollouts, state.problem
        if rollouts.number and rollouts not in problem.data.candidates:
            best_earlier = sorted(problem.data.candidates, key=partial(merit, problem))[-1:]
            problem.data.candidates = [*best_earlier, rollouts]
        state.abandon_episodes()
        plan = Plan(Policy(rollouts.table(problem.layout)))
        self._assignment = state.assignment = Assignment(plan, problem, frozen=True)
        self._driver = state.collector.driver
        self._left = self._driver.returns_wanted = episodes
        self._running, self._stake, self._cost_stake = 0, stake, cost_stake
        for bets, own_stake in ((rollouts.reward, stake), (rollouts.cost, cost_stake)):
            bets.highest_stake = max(bets.highest_stake, own_stake)

    @property
    def finished(self) -> bool:
        return self._state.assignment is not self._assignment

    def play(self, steps: int, episodes: int) -> bool:
        self._state.play(steps, min(episodes, self._left), self._count)
        if self._left == 0:
            self._state.assignment, self._driver.returns_wanted = None, UNLIMITED
        return True

    def reclaim_env(self) -> None:
        """Start new episodes after outside use. Those that were running stay unfinished for good."""
        self._state.collector.reclaim_env()
        if not self.finished:
            self._driver.returns_wanted, self._running = self._left, 0

    def _count(self, returns: np.ndarray) -> None:
        """Add returns to the rollouts, and update how many episodes are unfinished.

        A vector environment's driver holds a return back until all earlier episodes have ended.
        """
        totals, tails, costs = returns[np.isfinite(returns[:, TOTAL])].T
        rollouts, self._left = self._rollouts, self._left - len(returns)
        rollouts.tails += tails.tolist()
        rollouts.reward.add(totals, self._stake)
        if self._state.problem.objective.has_cost_limit:
            rollouts.cost.add(costs, self._cost_stake)
        # Episodes that have begun but are not yet reported count as unfinished, and one always does
        # while any are left. One whose return is not finite stays unfinished for good.
        running = max(min(1, self._left), self._left - self._driver.returns_wanted)
        rollouts.unfinished += running - self._running + len(returns) - len(totals)
        self._running = running


Phase = Exploring | PlayingRollouts


def train(
    state: AgentState,
    budget: Budget,
    watchers: Sequence[Watcher] = (),
    *,
    check_gap: bool = False,
    env_untouched: bool = False,
    keep_episodes_running: bool = False,
) -> str:
    """Learn until the budget ends, and return what ended it.

    If whole-numbered observations turn out to be continuous, the agent changes learner and goes on.

    Args:
        check_gap: Whether the recommendation's certificate may end the budget.
        env_untouched: Whether nothing can have used the environment since the last call.
        keep_episodes_running: Whether to watch the environment afterwards, so that the next call
            may go on with them.
    """
    must_step = any(watcher.every_step for watcher in watchers)
    if not env_untouched:
        state.collector.begin(must_step)
        if state.assignment and not state.assignment.serves(budget.epsilon):
            state.assignment = None
    allowance = Allowance(budget, state.data)
    with _watched_by(watchers, state, budget, keep_episodes_running):
        try:
            return _train(state, budget, allowance, watchers, check_gap)
        except ContinuousSpaceError:
            if state.learner_name != "horizon-free" or state.problem.index.is_continuous:
                raise
            if not learns_continuous(HorizonFree, state.problem.objective):
                raise
        state.become_continuous()
        if budget.epsilon is not None:
            raise nothing_is_proved()
        state.collector.begin(must_step)
        return _train(state, budget, allowance, watchers, check_gap=False)


def _train(
    state: AgentState,
    budget: Budget,
    allowance: Allowance,
    watchers: Sequence[Watcher],
    check_gap: bool,
) -> str:
    collector = state.collector
    target_gap = None if state.learner.staged else budget.epsilon
    schedule = state.mode.schedule(state.problem, target_gap)
    checks = check_gap and (target_gap or any(watcher.wants_bounds for watcher in watchers))
    with _deferring_interrupt(collector.driver):
        while True:
            certificate = _check(state, watchers) if checks else None
            if certificate and _is_enough(certificate, target_gap):
                return "epsilon"
            if (
                certificate
                and certificate.refuted
                and certificate.safe is False
                and not budget.capped
            ):
                raise gap_cannot_close(f"Safety can no longer be proved. {certificate.refuted}")
            decision = schedule.decide(state.recommendation, certificate, allowance.in_episodes())
            phase: Phase = Exploring(state, decision.episodes, budget.epsilon)
            if decision.rollouts is not None:
                phase = PlayingRollouts(
                    state, decision.rollouts, decision.episodes, *decision.stakes
                )
            if stopped_by := _play(phase, collector, allowance, watchers):
                return stopped_by


def _check(state: AgentState, watchers: Sequence[Watcher]) -> Certificate:
    certificate = state.monitor.record_refutation(state.recommendation.certificate)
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
    watchers: Sequence[Watcher], state: AgentState, budget: Budget, keep_episodes_running: bool
) -> Iterator[None]:
    """A watcher may use the environment as it starts or finishes, too."""
    try:
        with state.collector.outside_use.watching(state.collector.reclaim_env):
            for watcher in watchers:
                watcher.started(budget)
        yield
        if keep_episodes_running:
            state.collector.pause()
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
