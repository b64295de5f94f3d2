"""A given policy's value in an environment, from the counts of the transitions that it plays."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from hf_agents._bounds.attainable import missing_declaration, open_loop
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.checks.declarations import require_reward_range
from hf_agents._bounds.returns.betting import MeanBounds, completed
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.split import split_for_given
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.candidates import Return
from hf_agents._estimates.estimate import NEGLIGIBLE_TAIL, Estimate, NoEstimateError, difference
from hf_agents._estimates.from_counts import CountsEstimator, Subject
from hf_agents._estimates.from_returns import Returns, ReturnsEstimator
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.black_boxes import Lookup
from hf_agents._evaluation.given import GivenStrategies, WithPolicy
from hf_agents._evaluation.question import Play, Question
from hf_agents._learners.given_policy import GivenPolicyLearner
from hf_agents._learners.task import Task
from hf_agents._planning.robust.limits import return_limits
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.environments.opaque import Opaque
from hf_agents._sources.environments.terms import problem_on
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_agents._training.budget import Budget
from hf_agents._training.collector import Collector
from hf_agents._training.ending_check import EndingCheck, steps_taken
from hf_agents._training.loop import train
from hf_agents._training.progress import Watcher
from hf_envs._environments import model_of, plays_own_model

_LONG = 2000  # From this many steps on, a known model is simulated and not stepped.
_SIMULATED_PER_STEP = 100  # How many steps the simulator takes in the time of one `env.step`.


class CountedPlay(Play):
    """Plays the actors as an agent would, with its simulator and its checks."""

    round = 1

    def __init__(
        self,
        adapter: Adapter,
        objective: Objective,
        declared: Declarations,
        actors: list[Actor],
        question: Question,
        rng: np.random.Generator,
    ) -> None:
        split, self._env = split_for_given(objective), adapter.env
        problem = problem_on(adapter, objective, declared, split)
        self._has_function = False
        if isinstance(adapter, GymAdapter):
            actors[0].select_masks(adapter)
            has_few_outcomes = declared.deterministic_steps or declared.min_probability
            black_box = actors[0].black_box
            if black_box and not (has_few_outcomes and isinstance(black_box, Lookup)):
                # The policy may be random, so nothing can rule out any outcome.
                adapter, actors = GymAdapter(WithPolicy(adapter, actors[0], rng)), []
                adapter.masks[0].heeds_info = adapter.masks[0].heeds_observation = False
                declared = replace(
                    problem.declared, deterministic_steps=False, min_probability=None
                )
                problem, self._has_function = problem_on(adapter, objective, declared, split), True

        task, self._given = Task(problem), GivenStrategies(problem, adapter, actors)
        self.collector = Collector(task, GivenPolicyLearner(task, rng, self._given), rng)
        self.collector.connect(adapter)
        self.collector.on_returns = self._keep
        self._returns: list[Return] = []
        self._stopped_by = "episodes"
        self._terms, self._epsilon = (objective, problem.declared), question.epsilon
        limits = return_limits(*self._terms)
        self._bounds = MeanBounds(limits, UnionBound.of(problem).returns(), *question)
        self._watchers = [EndingCheck(self.collector, given=True)] * objective.total

    def _keep(self, returns: np.ndarray) -> None:
        self._returns += returns[np.isfinite(returns[:, 0]), :2].tolist()

    def play(self, episodes: int, steps: int | None = None) -> None:
        """Play these episodes, or stop once that has taken about as long as these `steps` would."""
        before, budget = len(self._returns), Budget(None, episodes, self._epsilon)
        watchers: list[Watcher] = [_StepLimit(self.collector, steps)] if steps else []
        try:
            self._stopped_by = train(self.collector, budget, watchers=[*watchers, *self._watchers])
        finally:
            self._bounds.add(
                *(completed(self._returns[before:], side, *self._terms) for side in (1, 0))
            )

    def certificate(self) -> Certificate:
        problem = self.collector.problem
        if problem.declared.reward_range is None and problem.kind != "game":
            raise no_bounds()
        require_reward_range(problem)
        strategies, certifier = self._given(), Certifier(problem)
        if problem.kind == "game":
            return self.collector.recorder.with_refutations(certifier.of_duality_gap(strategies))
        found = certifier.of_policy(strategies[0], self._bounds.interval)
        return self.collector.recorder.with_refutations(found)

    def result(self) -> Certificate:
        found, problem = self.collector.recorder.checked(self.certificate()), self.collector.problem
        sampled = problem.kind != "game" and problem.counts.visits.any()
        return replace(found, estimate=self.estimate() if sampled else None)

    def obstacle(self, epsilon: float) -> str | None:
        problem = self.collector.problem
        given = problem.kind != "game"
        reason = missing_declaration(problem) or (
            open_loop(problem, self._given(), epsilon, True) if given else None
        )
        if reason and self._has_function:
            reason += (
                " A function may be random, so declared outcomes serve only an array or a dict."
            )
        return reason

    def estimate(self) -> Estimate:
        """Return the mean return, unless much is unseen and a known model lets counts make up for it."""
        problem, returns = self.collector.problem, Returns(*np.reshape(self._returns, (-1, 2)).T)
        size = len(returns.totals)
        is_whole = (
            size and returns.tails.mean() < NEGLIGIBLE_TAIL and self._stopped_by == "episodes"
        )
        if not is_whole and model_of(self._env) is not None:
            with contextlib.suppress(NoEstimateError):
                found = CountsEstimator(SampleModel(problem)).value(Subject(self._given()[0]))
                return replace(found, episodes=problem.data.episodes)
        if not size:
            return Estimate(0.0, -math.inf, math.inf, "No episode has ended.")
        estimator = ReturnsEstimator(*self._terms, is_random=problem.counts.vary)
        return replace(estimator.value(returns), episodes=size)


class _StepLimit(Watcher):
    def __init__(self, collector: Collector, steps: int) -> None:
        self._collector, self._steps = collector, steps

    def after_batch(self) -> bool:
        is_simulated = isinstance(self._collector.driver, Simulator)
        limit = self._steps * _SIMULATED_PER_STEP if is_simulated else self._steps
        return steps_taken(self._collector) < limit


class Subtraction(Play):
    """The difference of two values that are bounded apart, for episodes too long to step through."""

    round = 1

    def __init__(self, first: CountedPlay, second: CountedPlay) -> None:
        self._both = first, second

    def play(self, episodes: int) -> None:
        for each in self._both:
            each.play(episodes)

    def certificate(self) -> Certificate:
        return _less(*(each.certificate() for each in self._both))

    def result(self) -> Certificate:
        return _less(*(each.result() for each in self._both))

    def obstacle(self, epsilon: float) -> str | None:
        return self._both[0].obstacle(epsilon) or self._both[1].obstacle(epsilon)


def _less(first: Certificate, second: Certificate) -> Certificate:
    return Certificate(
        first.lower - second.upper,
        first.upper - second.lower,
        first.delta + second.delta,
        first.episodes,
        first.refuted or second.refuted,
        estimate=first.estimate and second.estimate and difference(first.estimate, second.estimate),
        vacuous=first.vacuous and second.vacuous,
    )


def no_bounds() -> ValueError:
    return ValueError(
        "certify needs bounds. Declare return_range, or else reward_range. An estimate needs neither."
    )


def can_count(adapter: Adapter) -> bool:
    opaque = any(isinstance(codec, Opaque) for codec in (*adapter.observations, *adapter.actions))
    return not opaque and not isinstance(adapter, VectorAdapter)


def needs_counts(adapter: Adapter, objective: Objective) -> bool:
    """Whether episodes are too long to step through, or truncated too early to show a return."""
    has_floats = any(codec.has_floats for codec in (*adapter.observations, *adapter.actions))
    if adapter.players or has_floats or not can_count(adapter):
        return False
    if objective.total:
        return adapter.time_limit is not None or plays_own_model(adapter.env)
    steps = steps_to_play(objective) or 0
    if objective.infinite and (adapter.time_limit or steps) < steps:
        return True
    return too_long_to_step(adapter, objective)


def too_long_to_step(adapter: Adapter, objective: Objective) -> bool:
    is_long = (steps_to_play(objective) or 0) > _LONG
    return is_long and not adapter.players and plays_own_model(adapter.env)


def steps_to_play(objective: Objective) -> int | None:
    """How much of an episode shows its return. A total has no such number."""
    if objective.total:
        return None
    return objective.horizon or math.ceil(-math.log(NEGLIGIBLE_TAIL / 2) / (1 - objective.gamma))
