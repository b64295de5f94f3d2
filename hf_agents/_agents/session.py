"""One learner at work on one task: the loop of plan, play and record."""

from typing import Any

import numpy as np

from hf_agents._core.counts import Batch, Counts
from hf_agents._core.learner import Learner, Moment
from hf_agents._core.states import StateIndex
from hf_agents._core.task import Task
from hf_agents._drivers.assignment import Assignment
from hf_agents._drivers.connect import stepping_driver
from hf_agents._drivers.driver import Driver
from hf_agents._drivers.port import Port
from hf_agents._drivers.simulator import Simulator
from hf_agents._planning.certificate import check_rewards
from hf_envs._environments import model_of, plays_own_model
from hf_envs._inputs import as_count, as_fraction, as_horizon, as_range
from hf_envs._wrapping import is_unwatched

MAX_STATES = 1_000_000
_MAX_EMPTY_PLANS = 1000


def random_stream(seed: Any, purpose: str) -> np.random.Generator:
    """Each purpose has its own stream: a sample replayed from another would be counted twice."""
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([as_count(seed, "seed", 0), *purpose.encode()])


def horizon_of(port: Port, horizon: Any) -> int | None:
    limit = port.time_limit
    if horizon is None:
        return None if limit is None else as_horizon(limit)
    horizon = as_horizon(horizon)
    if limit is not None and horizon > limit:
        raise ValueError(
            f"horizon={horizon} is longer than the environment's time limit of {limit} steps. "
            "Lower it, or make the environment with a longer limit (its max_episode_steps, "
            "max_cycles or horizon option)."
        )
    return horizon


def require_horizon(horizon: int | None) -> None:
    if horizon is None:
        raise ValueError(
            "The environment has no time limit, so the length of an episode is unknown. "
            "Pass horizon=N (--horizon N)."
        )


def new_task(
    port: Port,
    horizon: int | None,
    reward_range: Any = None,
    value_range: Any = None,
    delta: Any = 0.05,
    max_states: Any = MAX_STATES,
) -> Task:
    """A task with no data. Ranges left out are the environment's own, if no wrapper can falsify them."""
    reward_range = as_range(reward_range, "reward_range")
    value_range = as_range(value_range, "value_range")
    model = model_of(port.env) if reward_range is None or value_range is None else None
    if model is not None:
        declared = getattr(port.env.unwrapped, "reward_range", None)
        if reward_range is None and declared is not None and np.isfinite(declared).all():
            reward_range = as_range(declared, "reward_range")
        value_range = value_range or model._with_horizon(horizon).value_range
    index = StateIndex(port.observations, port.actions, as_count(max_states, "max_states"))
    kind = "game" if port.players else "mdp" if horizon else "endless"
    ranges = reward_range, value_range, as_fraction(delta, "delta")
    return Task(kind, horizon, *ranges, plays_own_model(port.env), index, Counts(index.layout))


class Session:
    """Feeds everything that happens to the task's counts and to the learner."""

    def __init__(self, task: Task, learner: Learner, rng: np.random.Generator) -> None:
        self.task, self.learner, self.rng = task, learner, rng
        self.episodes = self.timesteps = 0
        self.total_reward = 0.0
        self.revision = 0  # Grows whenever what was derived from the counts goes stale.
        self.port: Port | None = None
        self._assignment: Assignment | None = None
        self._epsilon: float | None = None
        self._empty_plans = 0

    def connect(self, port: Port) -> None:
        if self.learner.staged and getattr(port.env, "num_envs", 1) > 1:
            raise ValueError(
                "A staged learner steers one episode at a time. Give it one environment."
            )
        port.attach(self.task._index, self.task.horizon)
        self.port, self._assignment = port, None
        self.driver = self._stepper = stepping_driver(port, self.rng)
        self._simulator = None
        self.task.generative = plays_own_model(port.env)
        if self.task.generative:
            model, rng = port.env.unwrapped.model, np.random.default_rng(self.rng.integers(2**63))
            self._simulator = Simulator(model, self.task._index, self.task.horizon, rng)

    def begin(self, epsilon: float | None, watched: bool = False) -> Driver:
        """Choose the driver for a spell of learning; `watched` if every step must be visible."""
        assert self.port is not None
        compiled = self._simulator if not watched and is_unwatched(self.port.env) else None
        self.reclaim_env()
        self.driver = compiled or self._stepper
        self.driver.interrupted = False
        if epsilon != self._epsilon:
            self._epsilon, self._assignment = epsilon, None
        return self.driver

    def reclaim_env(self) -> None:
        """Someone else may have stepped or seeded the environment, so start afresh in it.

        Carrying on would record a transition that never happened, or replay old random numbers.
        The seed comes from the session's stream, which is saved, so it is new after loading too.
        """
        assert self.port is not None
        self._stepper.forget_episodes()
        self.port.seed = int(self.rng.integers(2**31))

    def replan(self) -> None:
        """Discard the plan and all that was derived, because the task's declarations changed."""
        self._assignment = None
        self.revision += 1

    def advance(self, steps: int, episodes: int) -> bool:
        """Play one batch within these limits; return False if the learner has finished."""
        assignment, self._assignment = self._assignment, None  # An error discards the plan.
        if assignment is None or assignment.finished:
            now = Moment(*self.driver.position(), self.episodes, self.timesteps, self._epsilon)
            plan = self.learner.plan(now)
            self.revision += 1
            if plan is None:
                return False
            if plan.samples is not None:
                self._sample_everywhere(plan.samples)
                return True
            assignment = Assignment(plan, self.task)
            if now.step > 0 and (plan.restart or now.step >= assignment.last_step):
                self.driver.restart()
                steps = 0  # That episode may have been the last of the budget.
        try:
            if steps > 0:
                self.driver.play(assignment, steps, episodes)
        except BaseException:
            self.driver.forget_episodes()
            raise
        finally:
            self._record(self.driver.take())
        self._assignment = assignment
        return True

    def _sample_everywhere(self, samples: int) -> None:
        self.task._require_generative()
        assert self._simulator is not None
        self._record(self._simulator.sample_everywhere(samples))

    def _record(self, batch: Batch) -> None:
        finite = np.isfinite(batch.rewards)
        if not finite.all():
            self._record(batch._where(finite))
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        self.task._counts.add(batch)
        self.episodes += batch.episodes
        self.timesteps += int(batch.counts.sum())
        self.total_reward += float(batch.rewards @ batch.counts)
        self.revision += 1
        self.learner.observe(batch)
        if len(batch.rewards):
            self._empty_plans = 0
            check_rewards(self.task, (batch.rewards.min(), batch.rewards.max()))
        elif (empty_plans := self._empty_plans + 1) < _MAX_EMPTY_PLANS:
            self._empty_plans = empty_plans
        else:
            raise RuntimeError(
                f"{type(self.learner).__name__} keeps making plans that allow no step. Give the "
                "current state's action at least one visit, step and episode."
            )
