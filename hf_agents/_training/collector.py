"""Keeps an environment ready for play: which driver plays it, and whether its episodes can go on."""

import math

import numpy as np

from hf_agents._core.objectives import Objective
from hf_agents._core.randomness import fresh_seed
from hf_agents._data.problem import Problem
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.drivers.driver import Driver, SteppingDriver
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._sources.drivers.vector import VectorDriver
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.outside_use import OutsideUseDetector
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._environments import is_tabular_env
from hf_envs._models import model_table, unrolled
from hf_envs._wrapping import is_unmonitored


def driver_for(adapter: Adapter, objective: Objective, seed: int) -> Driver:
    """The driver that plays through the environment's own `step`."""
    if isinstance(adapter, VectorAdapter):
        return VectorDriver(adapter, objective, seed)
    return SteppingDriver(adapter, objective, seed)


class Collector:
    """An environment with its drivers. One steps it, and a simulator may stand in for a known model."""

    def __init__(self, adapter: Adapter, problem: Problem, rng: np.random.Generator) -> None:
        self.adapter, self._data, self._rng = adapter, problem.data, rng
        objective = problem.objective
        adapter.attach(problem.index, objective.horizon)
        self.outside_use = OutsideUseDetector(adapter.env)
        self.driver = self._stepper = driver_for(adapter, objective, int(rng.integers(2**63)))
        if problem.index.is_tabular:
            self._stepper.recording = problem.data.recording
        self.simulator = None
        if is_tabular_env(adapter.env):
            model, own_rng = adapter.env.unwrapped.model, np.random.default_rng(rng.integers(2**63))
            model = unrolled(model, objective.horizon) if objective.step_dependent else model
            if model_table(model).has_costs or not objective.has_cost_limit:
                self.simulator = Simulator(model, problem.index, objective, own_rng)

    def begin(self, must_step: bool = False) -> None:
        """Choose the driver for one call to `learn`. Paused episodes go on, unless they were used."""
        env = self.adapter.env
        can_simulate = not must_step and is_unmonitored(env) and is_tabular_env(env)
        self.driver = self.simulator if can_simulate and self.simulator else self._stepper
        self.driver.interrupted = False
        if self.outside_use.resume() and self.driver is self._stepper:
            self.driver.returns_wanted = UNLIMITED
        else:
            self.reclaim_env()

    def pause(self) -> None:
        """Let the next call to `learn` go on with any running episodes."""
        if self._stepper.begun():
            self.outside_use.pause()

    def drop_episodes(self) -> None:
        """Have the next call to `learn` start new episodes."""
        self.outside_use.cancel_pause()
        if self.simulator:
            self.simulator.forget_episodes()

    def reclaim_env(self) -> None:
        """Start a new episode with a new seed, since other code may have used the environment.

        Carrying on would record a transition that never happened, or replay old random numbers.
        The seed comes from the agent's generator, which is saved, so it is new after loading too.
        """
        dropped = self._stepper.forget_episodes() + len(self._stepper.returns)
        self._data.add_returns([math.nan] * dropped)
        # Rollouts have already counted these episodes at the worst return.
        self._stepper.returns = []
        self.driver.returns_wanted = UNLIMITED
        self.adapter.seed = fresh_seed(self._rng)
