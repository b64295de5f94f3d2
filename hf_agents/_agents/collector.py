"""Asks a learner for plans, plays them in an environment, and feeds the recorder."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._agents.recorder import Recorder
from hf_agents._boundary.port import Port
from hf_agents._boundary.tripwire import Tripwire
from hf_agents._boundary.vector_ports import VectorPort
from hf_agents._certificates.returns import completed
from hf_agents._certificates.trials import trial_strategy
from hf_agents._core.counts import Batch
from hf_agents._core.learner import Learner, Moment, Plan
from hf_agents._core.problem import Problem
from hf_agents._core.trial import Return
from hf_agents._drivers.assignment import UNLIMITED, Assignment
from hf_agents._drivers.driver import Driver
from hf_agents._drivers.simulator import Simulator
from hf_agents._drivers.stepping import SteppingDriver
from hf_agents._drivers.vector import VectorDriver
from hf_envs._environments import plays_own_model
from hf_envs._models import unrolled
from hf_envs._wrapping import is_unwatched

_MAX_EMPTY_PLANS = 1000


class Collector:
    port: Port

    def __init__(self, problem: Problem, learner: Learner, rng: np.random.Generator) -> None:
        self.problem, self.learner, self.rng = problem, learner, rng
        self.experience, self.recorder = problem.experience, Recorder(problem, learner)
        self._assignment: Assignment | None = None
        self.epsilon: float | None = None
        self.all_returns: list[Return] | None = None  # Kept only if this is set to a list.
        self.discounted_reward = 0.0  # Of the episodes that have ended.
        self.owed = 0  # The episodes that remain of a trial's spell.
        self._empty_plans = self._at_risk = 0

    def connect(self, port: Port) -> None:
        if self.learner.staged and getattr(port.env, "num_envs", 1) > 1:
            raise ValueError(
                "A staged learner steers one episode at a time. Give it one environment."
            )
        port.attach(self.problem.index, self.problem.horizon)
        self.port, self._assignment, self.tripwire = port, None, Tripwire(port.env)
        stepper: Any = VectorDriver if isinstance(port, VectorPort) else SteppingDriver
        self.driver: Driver = stepper(port, self.problem.objective, int(self.rng.integers(2**63)))
        self._stepper, self.owed = self.driver, 0
        self.problem.time_limit = port.time_limit
        self.problem.lanes = max(self.problem.lanes, self.driver.lanes)
        for name in port.wrappers_with_memory()[:1]:
            self.problem.not_markov = (
                f"{name} makes a step depend on earlier ones, so the environment is not Markov. "
                "Remove that wrapper."
            )
            self.recorder.audit()
        self._simulator = None
        self.problem.generative = plays_own_model(port.env)
        if self.problem.generative:
            model, rng = port.env.unwrapped.model, np.random.default_rng(self.rng.integers(2**63))
            if self.problem.objective.step_dependent:
                model = unrolled(model, self.problem.horizon)
            self._simulator = Simulator(model, self.problem.index, self.problem.objective, rng)

    def begin(self, epsilon: float | None, watched: bool = False) -> Driver:
        """Choose the driver for a spell of learning; `watched` if every step must be visible."""
        unseen = not watched and is_unwatched(self.port.env) and plays_own_model(self.port.env)
        compiled = self._simulator if unseen else None
        if self.owed or epsilon != self.epsilon:
            self.epsilon, self._assignment, self.owed = epsilon, None, 0
            self.recorder.revision += 1
        self.driver = compiled or self._stepper
        self.driver.interrupted = False
        self.reclaim_env()
        return self.driver

    def reclaim_env(self) -> None:
        """Someone else may have stepped or seeded the environment, so start afresh in it.

        Carrying on would record a transition that never happened, or replay old random numbers.
        The seed comes from the collector's stream, which is saved, so it is new after loading too.
        """
        dropped = self._stepper.forget_episodes() + len(self._stepper.returns)
        self.experience.add_returns([math.nan] * dropped)
        self._stepper.returns = []  # A trial has already counted these at their worst.
        self.driver.to_score, self._at_risk = self.owed or UNLIMITED, 0
        self.port.seed = int(self.rng.integers(2**31))

    def declare(self, **changes: Any) -> None:
        """Replace the declarations, and discard the plan and all that was derived from them."""
        self.problem.declared = replace(self.problem.declared, **changes)
        self.problem.overshoot = None
        if self.problem.objective.infinite:  # These were completed under the old declarations.
            self.experience.recent_returns = np.zeros(0)
        self._assignment = self._assignment if self.owed else None
        self.recorder.revision += 1

    def play_trial(self, episodes: int) -> None:
        """Give the next `episodes` to the latest trial. They are chosen before they begin."""
        self.driver.restart()
        self._record(batch := self.driver.take())
        self._score(batch.episodes, whole=False)
        frozen = trial_strategy(self.problem, self.experience.trials[-1])
        self._assignment = Assignment(Plan(self.problem.policy(frozen)), self.problem, frozen=True)
        self.owed = self.driver.to_score = episodes
        self._at_risk = 0

    def advance(self, steps: int, episodes: int) -> bool:
        """Play one batch within these limits; return False if the learner has finished."""
        assignment, self._assignment = self._assignment, None  # An error discards the plan.
        if self.owed:
            episodes = min(episodes, self.owed)
        elif assignment is None or assignment.finished:
            spent = self.experience.episodes, self.experience.timesteps
            now = Moment(*self.driver.position(), *spent, self.epsilon)
            plan = self.learner.plan(now)
            self.recorder.revision += 1
            if plan is None:
                return False
            if plan.samples is not None:
                self.problem.require_generative()
                assert self._simulator is not None
                self._record(self._simulator.sample_everywhere(plan.samples))
                return True
            assignment = Assignment(plan, self.problem)
            if now.step > 0 and (plan.restart or now.step >= assignment.last_step):
                self.driver.restart()
                steps = 0  # That episode may have been the last of the budget.
        assert assignment is not None
        on_trial = self.owed > 0
        try:
            if steps > 0:
                self.driver.play(assignment, steps, episodes)
        except BaseException:
            self.driver.forget_episodes()
            self.experience.add_returns([math.nan] * self.driver.lanes)
            raise
        finally:
            batch = self.driver.take()
            self._score(batch.episodes, assignment.whole)
            self._record(batch)
        self._assignment = None if on_trial and not self.owed else assignment
        return True

    def _score(self, ended: int, whole: bool) -> None:
        """Take the returns of the episodes that ended, which count only if none was cut off."""
        taken, self.driver.returns = self.driver.returns, []
        if not (len(taken) or ended or self.owed):
            return
        table = np.reshape(taken, (-1, 2))
        self.discounted_reward += table[:, 0].sum()
        table = table[np.isfinite(table[:, 0]) & whole]
        lowest = np.append(completed(self.problem, table, 1), [math.nan] * (ended - len(table)))
        self.experience.add_returns(lowest, table[table[:, 1] == 0, 0])
        if self.all_returns is not None:
            self.all_returns += table.tolist()
        if self.owed:
            # A vector holds episodes back until those that began before them have ended.
            trial, self.owed = self.experience.trials[-1], self.owed - len(taken)
            at_risk = max(min(1, self.owed), self.owed - self.driver.to_score)
            trial.returns += map(tuple, table.tolist())
            trial.unfinished += at_risk - self._at_risk + len(taken) - len(table)
            self._at_risk = at_risk
            self.driver.to_score = self.driver.to_score if self.owed else UNLIMITED

    def _record(self, batch: Batch) -> None:
        self._empty_plans = 0 if len(batch.pairs) else self._empty_plans + 1
        self.recorder.record(batch, by_step=self.driver is self._stepper)
        if self._empty_plans >= _MAX_EMPTY_PLANS:
            raise RuntimeError(
                f"{type(self.learner).__name__} keeps making plans that allow no step. Give the "
                "current state's action at least one visit, step and episode."
            )
