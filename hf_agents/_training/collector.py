"""Plays plans in an environment, one batch at a time, and hands the batches to the recorder."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.returns.betting import completed
from hf_agents._core.terms import Objective
from hf_agents._data.counts import Batch
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Learner, Moment
from hf_agents._learners.task import Task, problem_of, revise
from hf_agents._sources.drivers.assignment import UNLIMITED, Assignment
from hf_agents._sources.drivers.driver import Driver
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._sources.drivers.stepping import SteppingDriver
from hf_agents._sources.drivers.vector import VectorDriver
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.game_checks import UnsuitableGameError
from hf_agents._sources.environments.outside_use import OutsideUseDetector
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_agents._training.recorder import Recorder
from hf_envs._environments import plays_own_model
from hf_envs._models import model_table, unrolled
from hf_envs._wrapping import is_unmonitored

_MAX_EMPTY_PLANS = 1000

# Takes the `Totals` of the episodes that ended, as rows. An unusable return is not finite.
OnReturns = Callable[[np.ndarray], None]


def driver_for(adapter: Adapter, objective: Objective, seed: int) -> Driver:
    """The driver that plays through the environment's own `step`."""
    if isinstance(adapter, VectorAdapter):
        return VectorDriver(adapter, objective, seed)
    return SteppingDriver(adapter, objective, seed)


class Collector:
    adapter: Adapter

    def __init__(self, task: Task, learner: Learner, rng: np.random.Generator) -> None:
        self.task, self.learner, self.rng = task, learner, rng
        self.data, self.recorder = self.problem.data, Recorder(task, learner)
        self.assignment: Assignment | None = None  # The plan that is being played.
        self.epsilon: float | None = None
        self.plans = 0  # How many plans the learner has been asked for.
        self.on_returns: OnReturns | None = None
        self.on_batch: Callable[[Batch], None] | None = None  # Its rows keep their own steps.
        self.discounted_reward = 0.0  # Summed over the episodes that have ended.
        self._empty_plans = 0

    @property
    def problem(self) -> Problem:
        return problem_of(self.task)

    def connect(self, adapter: Adapter) -> None:
        if self.learner.staged and getattr(adapter.env, "num_envs", 1) > 1:
            raise ValueError(
                "A staged learner steers one episode at a time. Give it one environment."
            )
        index, objective = self.data.index, self.problem.objective
        adapter.attach(index, objective.horizon)
        self.adapter, self.assignment = adapter, None
        self.outside_use = OutsideUseDetector(adapter.env)
        self.driver = driver_for(adapter, objective, int(self.rng.integers(2**63)))
        self.driver.recording = self.data.recording
        self._stepper, self._simulator = self.driver, None
        revise(self.task, time_limit=adapter.time_limit, generative=plays_own_model(adapter.env))
        self.data.concurrent = max(self.data.concurrent, self.driver.num_envs)
        if reason := adapter.why_not_markov(objective):
            self.recorder.not_markov = reason
            self.recorder.check_markov()
        if self.problem.generative:
            model, rng = (
                adapter.env.unwrapped.model,
                np.random.default_rng(self.rng.integers(2**63)),
            )
            model = unrolled(model, objective.horizon) if objective.step_dependent else model
            if model_table(model).has_costs or not objective.constrained:
                self._simulator = Simulator(model, index, objective, rng)

    def begin(self, epsilon: float | None, watched: bool = False) -> None:
        """Choose the driver for one call to `learn`. Paused episodes go on, unless they were used.

        With `watched`, `env.step` must take every step.
        """
        env = self.adapter.env
        can_simulate = not watched and is_unmonitored(env) and plays_own_model(env)
        if epsilon != self.epsilon or (self.assignment and self.assignment.frozen):
            self.epsilon, self.assignment = epsilon, None
        self.driver = self._simulator if can_simulate and self._simulator else self._stepper
        self.driver.interrupted, self.driver.keeps_steps = False, self.on_batch is not None
        if self.outside_use.resume() and self.driver is self._stepper:
            self.driver.returns_wanted = UNLIMITED
        else:
            self.reclaim_env()

    def pause(self) -> None:
        """Let the next call to `learn` go on with any running episodes."""
        if self._stepper.begun():
            self.outside_use.pause()

    def position(self) -> tuple[int, int]:
        """The current state and step, after starting an episode if none is running."""
        with self._playing():
            return self.driver.position()

    def reclaim_env(self) -> None:
        """Start a new episode with a new seed, since other code may have used the environment.

        Carrying on would record a transition that never happened, or replay old random numbers.
        The seed comes from the collector's generator, which is saved, so it is new after loading too.
        """
        dropped = self._stepper.forget_episodes() + len(self._stepper.returns)
        self.data.add_returns([math.nan] * dropped)
        # Rollouts have already counted these episodes at the worst return.
        self._stepper.returns = []
        self.driver.returns_wanted = UNLIMITED
        self.adapter.seed = int(self.rng.integers(2**31))

    def declare(self, **changes: Any) -> None:
        """Replace the declarations, and discard all that was derived from the old ones."""
        revise(self.task, declared=replace(self.problem.declared, **changes))
        self.recorder.declarations_broken = None
        # The returns of truncated episodes were filled in from the old declarations.
        if self.problem.objective.infinite:
            self.data.recent_returns = np.zeros(0)
        if self.assignment and not self.assignment.frozen:
            self.assignment = None

    def explore(self, steps: int, episodes: int) -> bool:
        """Play one batch for the learner, within these limits. Return False if it has finished."""
        if self.assignment is None or self.assignment.finished:
            self.assignment, self.plans = None, self.plans + 1
            spent = self.data.episodes, self.data.timesteps
            now = Moment(*self.position(), *spent, self.epsilon)
            if (plan := self.learner.plan(now)) is None:
                return False
            if plan.samples is not None:
                self.problem.require_generative()
                assert self._simulator is not None
                self._record(self._simulator.sample_everywhere(plan.samples))
                return True
            self.assignment = Assignment(plan, self.problem)
            if now.step > 0 and (plan.restart or now.step >= self.assignment.last_step):
                self.driver.restart()
                steps = 0  # That episode may have been the last of the budget.
        self.play(steps, episodes, self.on_returns)
        return True

    def play(self, steps: int, episodes: int, on_returns: OnReturns | None) -> None:
        """Play one batch of the assignment. After an error the batch is kept, and the plan is not."""
        assignment, self.assignment = self.assignment, None
        assert assignment is not None
        if self.problem.objective.total:
            assignment.allow(self.problem.episode_steps or 0)
        try:
            if steps > 0:
                with self._playing():
                    self.driver.play(assignment, steps, episodes)
        except BaseException:
            self.data.add_returns([math.nan] * self.driver.num_envs)
            raise
        finally:
            batch, costs, histories = self.driver.take()
            returns = self._take_returns(batch.episodes, assignment.full_episodes)
            if on_returns is not None:
                on_returns(returns)
            self._record(batch, costs, histories)
        self.assignment = assignment

    @contextmanager
    def _playing(self) -> Iterator[None]:
        """After an error the environment's state is unknown, so its episodes are dropped.

        A game that is refused during play must not be certified from its earlier samples.
        """
        try:
            yield
        except BaseException as error:
            self.driver.forget_episodes()
            if isinstance(error, UnsuitableGameError):
                self.recorder.not_markov = str(error)
            raise

    def abandon_episodes(self) -> None:
        self.driver.restart()
        batch, costs, histories = self.driver.take()
        self._record(batch, costs, histories)
        self._take_returns(batch.episodes, whole=False)

    def _take_returns(self, ended: int, whole: bool) -> np.ndarray:
        """Move the driver's returns to the dataset.

        They are NaN unless episodes were played `whole`.
        """
        returns, self.driver.returns = np.reshape(self.driver.returns, (-1, 3)), []
        if len(returns) or ended:
            self.discounted_reward += returns[:, 0].sum()
            returns = returns if whole else np.full_like(returns, np.nan)
            usable, problem = returns[np.isfinite(returns[:, 0])], self.problem
            lowest = completed(usable[:, :2], 1, problem.objective, problem.declared)
            lowest = np.append(lowest, [math.nan] * (ended - len(usable)))
            # For a total, `return_range` bounds the partial sums too.
            self.data.add_returns(lowest, usable[(usable[:, 1] == 0) | problem.objective.total, 0])
            if problem.objective.constrained and len(usable):
                self.data.costs.add_totals(usable[:, 2], usable[:, 1] == 0)
        return returns

    def _record(
        self, batch: Batch, costs: np.ndarray | None = None, histories: np.ndarray | None = None
    ) -> None:
        self._empty_plans = 0 if len(batch.pairs) else self._empty_plans + 1
        if self.on_batch:
            self.on_batch(batch)
        self.recorder.record(batch, histories, costs)
        if self._empty_plans >= _MAX_EMPTY_PLANS:
            raise RuntimeError(
                f"{type(self.learner).__name__} keeps making plans that allow no step. Give the "
                "current state's action at least one visit, step and episode."
            )
