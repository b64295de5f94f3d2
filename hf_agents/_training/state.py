"""The one owner of all that an agent knows, and the way by which samples reach it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hf_agents._bounds.betting import LOWEST, with_tails_filled
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.declarations import check_samples, estimate_outside
from hf_agents._core.layout import END, START
from hf_agents._data.candidates import Returns
from hf_agents._data.counts import ROW, Batch, Counts, Samples, batch_of
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._data.states import StateIndex
from hf_agents._learners.fitted.continuous import require_few_actions
from hf_agents._learners.horizon_free import HorizonFree
from hf_agents._learners.learner import Learner, problem_of, revise
from hf_agents._learners.registry import build_learner
from hf_agents._sources.drivers.assignment import Assignment
from hf_agents._sources.drivers.driver import TOTAL
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.game_adapters import UnsuitableGameError
from hf_agents._sources.environments.identity import Identity
from hf_agents._training.collector import Collector
from hf_agents._training.modes import Learning, Mode, Proving
from hf_agents._training.monitor import Monitor
from hf_agents._training.recommendation import Recommendation
from hf_envs._continuous_spaces import Vectors
from hf_envs._environments import is_tabular_env
from hf_envs._model_labels import PlayerLabels

# Takes a row of `ReturnRow` for each episode that ended. An unusable return is not finite.
OnReturns = Callable[[np.ndarray], None]


@dataclass(eq=False)
class AgentState:
    """A learner with its problem, and any environment that it plays in.

    Attributes:
        learner_name, learner_kwargs: What the learner was built from.
        rng, predict_rng: The random numbers for play, and for `predict`.
        labels: Each player's, if the environment's model has any.
        uncounted_steps: The steps that were played before `num_timesteps` was last reset.
        assignment: The plan that is being played.
        num_plans: How many plans the learner has been asked for.
        discounted_reward: The sum over the episodes that have ended since it was made or loaded.
        on_batch: A function to show each batch to, whose rows then keep their own steps.
        on_returns: A function to show the returns of the learner's episodes to.
    """

    learner: Learner
    rng: np.random.Generator
    predict_rng: np.random.Generator = field(default_factory=np.random.default_rng)
    learner_name: str = ""
    learner_kwargs: dict[str, Any] = field(default_factory=dict)
    env_identity: Identity = field(default_factory=Identity)
    mode: Mode = field(default_factory=Learning)
    labels: tuple[PlayerLabels, ...] = ()
    uncounted_steps: int = 0

    env: Any = None
    collector: Collector = field(init=False)
    is_learning: bool = False
    assignment: Assignment | None = None
    num_plans: int = 0
    discounted_reward: float = 0.0
    on_batch: Callable[[Batch], None] | None = None
    on_returns: OnReturns | None = None

    def __post_init__(self) -> None:
        self.task = self.learner.task
        self.monitor = Monitor(self.problem)
        self._latest: tuple[Any, Recommendation] | None = None

    @property
    def problem(self) -> Problem:
        return problem_of(self.task)

    @property
    def data(self) -> Dataset:
        return self.problem.data

    @property
    def is_offline(self) -> bool:
        """Whether the agent was made from a log, and so never has an environment."""
        return not self.data.declared_space

    @property
    def target_gap(self) -> float | None:
        return self.mode.target_gap if isinstance(self.mode, Proving) else None

    @property
    def can_certify(self) -> bool:
        problem = self.problem
        has_value = problem.objective.is_episodic and not problem.data.why_no_start
        return has_value and problem.index.is_tabular and problem.declared.can_certify

    def new_recommendation(self) -> Recommendation:
        return Recommendation(self.problem, self.learner, self.mode, self.predict_rng)

    @property
    def recommendation(self) -> Recommendation:
        """The recommendation, which is made again only when something that it depends on has changed."""
        inputs = self.problem.declared, self.data.batches, self.num_plans, self.mode
        if self._latest is None or self._latest[0] != inputs:
            self._latest = inputs, self.new_recommendation()
        # Connecting an environment revises the problem, and must not change a loaded policy.
        self._latest[1].revise(self.problem, self.labels)
        return self._latest[1]

    @property
    def policy(self) -> Any:
        """The recommended `Policy`; in a game, a dict with one for each player."""
        players, policies = self.env_identity.players, self.recommendation.policies
        return dict(zip(players, policies, strict=True)) if players else policies[0]

    def certificate(self) -> Certificate:
        """The recommendation's certificate, after testing its assumptions on all the data."""
        found = self.recommendation.certificate
        if self.recommendation.measurements and not found.refuted:
            found = replace(
                found, refuted=estimate_outside(found, self.recommendation.best_measurement)
            )
        return self.monitor.checked(found)

    def connect(self, adapter: Adapter) -> None:
        """Play in this environment from now on."""
        if self.learner.staged and getattr(adapter.env, "num_envs", 1) > 1:
            raise ValueError(
                "A staged learner steers one episode at a time. Give it one environment."
            )
        self.collector, self.assignment = Collector(adapter, self.problem, self.rng), None
        revise(self.task, time_limit=adapter.time_limit, generative=is_tabular_env(adapter.env))
        self.data.concurrent = max(self.data.concurrent, self.collector.driver.num_envs)
        if reason := adapter.why_not_markov(self.problem.objective):
            self.monitor.samples_refuted = reason
            self.monitor.check_markov()

    def become_continuous(self) -> None:
        """Change to the learner for continuous observations, and show it the samples so far."""
        adapter, old = self.collector.adapter, self.data.index
        require_few_actions(self.problem.num_actions)
        adapter.use(Vectors(adapter.observations[0].space), adapter.actions[0])
        samples = _as_vectors(self.data.counts, old)
        index = StateIndex(adapter.observations, adapter.actions, old.max_states)
        self.data.forget_states(index, self.problem.horizon)
        self.learner = build_learner(HorizonFree, self.task, self.learner.rng, {})
        self.learner.observe(samples)
        spaces = [adapter.observations[0].describe()]
        self.env_identity = replace(self.env_identity, observation_spaces=spaces)
        self.learner_kwargs, self.mode, self.monitor = {}, Learning(), Monitor(self.problem)
        self.connect(adapter)

    def declare(self, **changes: Any) -> None:
        """Replace the declarations, and discard all that was derived from the old ones."""
        revise(self.task, declared=replace(self.problem.declared, **changes))
        self.monitor.declarations_broken = None
        # The returns of truncated episodes were filled in from the old declarations.
        if self.problem.objective.is_infinite:
            self.data.recent_returns = np.zeros(0)
        self.drop_plan()

    def drop_plan(self) -> None:
        """Have the learner plan again. Rollouts go on."""
        if self.assignment and not self.assignment.frozen:
            self.assignment = None

    def start_or_resume(self) -> tuple[int, int]:
        """The current state and step, after starting an episode if none is running."""
        with self._playing():
            return self.collector.driver.start_or_resume()

    def play(self, steps: int, episodes: int, on_returns: OnReturns | None) -> Batch:
        """Play one batch of the assignment. After an error the batch is kept, and the plan is not."""
        assignment, self.assignment, driver = self.assignment, None, self.collector.driver
        assert assignment is not None
        if self.problem.objective.is_total:
            assignment.allow(self.problem.episode_steps or 0)
        driver.keeps_steps = self.on_batch is not None
        try:
            if steps > 0:
                with self._playing():
                    driver.play(assignment, steps, episodes)
        except BaseException:
            self.data.add_returns([math.nan] * driver.num_envs)
            raise
        finally:
            samples = driver.take()
            returns = self._record_returns(samples.batch.episodes, assignment.full_episodes)
            if on_returns is not None:
                on_returns(returns)
            self.record(samples)
        self.assignment = assignment
        return samples.batch

    def abandon_episodes(self) -> None:
        self.collector.driver.restart()
        self.record(samples := self.collector.driver.take())
        self._record_returns(samples.batch.episodes, are_whole=False)

    @contextmanager
    def _playing(self) -> Iterator[None]:
        """After an error the environment's state is unknown, so its episodes are dropped.

        A game that is refused during play must not be certified from its earlier samples.
        """
        try:
            yield
        except BaseException as error:
            self.collector.driver.forget_episodes()
            if isinstance(error, UnsuitableGameError):
                self.monitor.samples_refuted = str(error)
            raise

    def record(self, samples: Samples) -> None:
        """Count samples from any source, show them to the learner, and check the assumptions."""
        batch = samples.batch
        if not (finite := np.isfinite(batch.rewards)).all():
            self.record(samples.where(finite))
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        if self.on_batch:
            self.on_batch(batch)
        self.data.add(samples)
        self.monitor.observe(samples)
        # A learner may write to the batch, and the checks must see the rewards as they were.
        self.learner.observe(batch._replace(rewards=batch.rewards.copy()))
        check_samples(self.problem, samples)
        self.monitor.check_during_play(samples)

    def _record_returns(self, ended: int, are_whole: bool) -> np.ndarray:
        """Move the driver's returns to the dataset. They are NaN unless the episodes `are_whole`."""
        driver, problem = self.collector.driver, self.problem
        rows, driver.returns = np.reshape(driver.returns, (-1, 3)), []
        if not (len(rows) or ended):
            return rows
        self.discounted_reward += rows[:, TOTAL].sum()
        rows = rows if are_whole else np.full_like(rows, np.nan)
        totals, tails, costs = rows[np.isfinite(rows[:, TOTAL])].T
        lowest = with_tails_filled(
            Returns(totals, tails), LOWEST, problem.objective, problem.declared
        )
        # For a total, `return_range` bounds the partial sums too.
        exact = totals if problem.objective.is_total else totals[tails == 0]
        self.data.add_returns(np.append(lowest, [math.nan] * (ended - len(totals))), exact)
        if problem.objective.has_cost_limit and len(costs):
            self.data.costs.add_returns(Returns(costs, tails))
        return rows


def _as_vectors(counts: Counts, index: StateIndex) -> Batch:
    """A row for each kind of transition, but for the ends, whose last observations were not kept."""
    entries = counts.entries[
        (counts.entries["pair"] != START) & (counts.entries["successor"] != END)
    ]
    rows = np.zeros(len(entries), ROW)
    rows["pair"], rows["reward"], rows["next_state"] = (
        entries[n] for n in ("pair", "reward", "successor")
    )
    rows["count"] = rows["step"] = 1
    batch = batch_of(rows, np.zeros(0, np.int64), 0, index.layout)
    if not len(rows):
        return batch
    vectors = np.array(list(map(index.codecs[0].vector, index.observations())))
    return batch._replace(
        observations=vectors[batch.states], next_observations=vectors[batch.next_states]
    )
