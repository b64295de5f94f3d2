"""The two ways to play between checks of the gap: exploring, and evaluating a frozen policy."""

from functools import partial

import numpy as np

from hf_agents._bounds.candidates import merit
from hf_agents._data.candidates import Rollouts
from hf_agents._data.counts import Samples
from hf_agents._learners.learner import Moment, Plan
from hf_agents._policies.policy import Policy
from hf_agents._sources.drivers.assignment import UNLIMITED, Assignment
from hf_agents._training.state import AgentState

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
            state.assignment, state.plans = None, state.plans + 1
            now = Moment(
                *state.position(), state.data.episodes, state.data.timesteps, self._epsilon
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


class Evaluating:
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
        totals, tails, costs = returns[np.isfinite(returns[:, 0])].T
        rollouts, self._left = self._rollouts, self._left - len(returns)
        rollouts.tails += tails.tolist()
        rollouts.reward.add(totals, self._stake)
        if self._state.problem.objective.has_cost_limit:
            rollouts.cost.add(costs, self._cost_stake)
        running = max(min(1, self._left), self._left - self._driver.returns_wanted)
        rollouts.unfinished += running - self._running + len(returns) - len(totals)
        self._running = running


Phase = Exploring | Evaluating
