"""A given policy's value in an environment, from the counts of the transitions that it plays."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._bounds.betting import HIGHEST, LOWEST, MeanBounds, with_tails_filled
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.checks.declarations import require_reward_range
from hf_agents._bounds.obstacles import blocking_loop, missing_declaration
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.objectives import NEGLIGIBLE_TAIL, Objective
from hf_agents._core.split import split_for_fixed_policy
from hf_agents._data.candidates import Returns
from hf_agents._estimates.from_counts import CountsEstimator, Subject
from hf_agents._estimates.from_returns import ReturnsEstimator
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.result import Estimate, NoEstimateError, difference
from hf_agents._evaluation.actors import Actor, BlackBox, Lookup
from hf_agents._evaluation.certification import Certification, StoppingRule, no_bounds
from hf_agents._evaluation.episodes import Setup
from hf_agents._evaluation.tabulation import StrategiesInPlay
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._learners.pacing import until_grown
from hf_agents._planning.on_counts import with_reply
from hf_agents._planning.robust.limits import return_limits
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.drivers.driver import COST, TOTAL
from hf_agents._sources.drivers.simulator import Simulator
from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.environments.defaults import problem_on
from hf_agents._sources.environments.observations import Opaque
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_agents._training.budget import Budget
from hf_agents._training.loop import train
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import TerminationCheck, Watcher, steps_taken
from hf_envs._environments import is_tabular_env, model_of

_LONG = 2000  # From this many steps on, a known model is simulated and not stepped.
_SIMULATED_PER_STEP = 100  # How many steps the simulator takes in the time of one `env.step`.


class CertificationByCounts(Certification):
    """Plays the actors as an agent would, with its simulator and its checks."""

    def __init__(self, setup: Setup, actors: list[Actor], rule: StoppingRule) -> None:
        adapter, objective, declared, rng = setup
        split, self._env = split_for_fixed_policy(objective), adapter.env
        problem, self._has_function = problem_on(adapter, objective, declared, split), False
        if isinstance(adapter, GymAdapter):
            (actor,) = actors
            actor.select_masks(adapter)
            keeps_outcomes = declared.has_few_outcomes and isinstance(actor, Lookup)
            if isinstance(actor, BlackBox) and not keeps_outcomes:
                # The policy may be random, so nothing can rule out any outcome.
                adapter, actors = GymAdapter(_WithPolicy(adapter, actor, rng)), []
                adapter.masks[0].heeds_info = adapter.masks[0].heeds_observation = False
                declared = replace(
                    problem.declared, deterministic_steps=False, min_probability=None
                )
                problem, self._has_function = problem_on(adapter, objective, declared, split), True
        self._strategies = StrategiesInPlay(problem, adapter, actors)
        learner = _FixedPolicyLearner(Task(problem), rng, self._strategies)
        self.state = AgentState(learner, rng, on_returns=self._keep)
        self.state.connect(adapter)
        self._returns: list[list[float]] = []
        self._epsilon, self._stopped_by = rule.epsilon, "episodes"
        limits = return_limits(objective, problem.declared)
        self._bounds = MeanBounds(limits, UnionBound.of(problem).returns(), *rule)
        self._watchers: list[Watcher] = []
        if objective.is_total:
            self._watchers.append(TerminationCheck(self.state, is_fixed_policy=True))

    def _keep(self, returns: np.ndarray) -> None:
        self._returns += returns[np.isfinite(returns[:, TOTAL]), :COST].tolist()

    def _returns_from(self, first: int) -> Returns:
        return Returns(*np.reshape(self._returns[first:], (-1, 2)).T)

    def play(self, episodes: int, steps: int | None = None) -> None:
        """Play these episodes, or stop once that has taken about as long as these `steps` would."""
        before, budget = len(self._returns), Budget(None, episodes, self._epsilon)
        watchers = [_StepLimit(self.state, steps), *self._watchers] if steps else self._watchers
        try:
            self._stopped_by = train(self.state, budget, watchers)
        finally:
            problem, returns = self.state.problem, self._returns_from(before)
            ends = (
                with_tails_filled(returns, side, problem.objective, problem.declared)
                for side in (LOWEST, HIGHEST)
            )
            self._bounds.add(*ends)

    def certificate(self) -> Certificate:
        problem = self.state.problem
        if problem.declared.reward_range is None and not problem.is_game:
            raise no_bounds()
        require_reward_range(problem)
        strategies, certifier = self._strategies(), Certifier(problem)
        if problem.is_game:
            found = certifier.of_duality_gap(strategies)
        else:
            found = certifier.of_policy(strategies[0], self._bounds.interval)
        return self.state.monitor.record_refutation(found)

    def result(self) -> Certificate:
        found, problem = self.state.monitor.checked(self.certificate()), self.state.problem
        sampled = not problem.is_game and problem.counts.visits.any()
        return replace(found, estimate=self.estimate() if sampled else None)

    def obstacle(self, epsilon: float) -> str | None:
        problem = self.state.problem
        reason = missing_declaration(problem)
        if not (reason or problem.is_game):
            reason = blocking_loop(problem, self._strategies(), epsilon, of_own_value=True)
        if reason and self._has_function:
            reason += (
                " A function may be random, so declared outcomes serve only an array or a dict."
            )
        return reason

    def estimate(self) -> Estimate:
        """Return the mean return, unless much is unseen and a known model lets counts make up for it."""
        problem, returns = self.state.problem, self._returns_from(0)
        size = len(returns.totals)
        is_whole = (
            size and returns.tails.mean() < NEGLIGIBLE_TAIL and self._stopped_by == "episodes"
        )
        if not is_whole and model_of(self._env) is not None:
            with contextlib.suppress(NoEstimateError):
                found = CountsEstimator(ImputedModel(problem)).value(Subject(self._strategies()[0]))
                return replace(found, episodes=problem.data.episodes)
        if not size:
            return Estimate(0.0, -math.inf, math.inf, "No episode has ended.")
        estimator = ReturnsEstimator(
            problem.objective, problem.declared, is_random=problem.counts.shows_chance
        )
        return replace(estimator.value(returns), episodes=size)


class _StepLimit(Watcher):
    def __init__(self, state: AgentState, steps: int) -> None:
        self._state, self._steps = state, steps

    def after_batch(self) -> bool:
        is_simulated = isinstance(self._state.collector.driver, Simulator)
        limit = self._steps * _SIMULATED_PER_STEP if is_simulated else self._steps
        return steps_taken(self._state) < limit


class CertificationOfDifference(Certification):
    """The difference of two values that are bounded apart, for episodes too long to step through."""

    def __init__(self, first: CertificationByCounts, second: CertificationByCounts) -> None:
        self._both = first, second

    def play(self, episodes: int) -> None:
        for each in self._both:
            each.play(episodes)

    def certificate(self) -> Certificate:
        return _difference(*(each.certificate() for each in self._both))

    def result(self) -> Certificate:
        return _difference(*(each.result() for each in self._both))

    def obstacle(self, epsilon: float) -> str | None:
        return self._both[0].obstacle(epsilon) or self._both[1].obstacle(epsilon)


def _difference(first: Certificate, second: Certificate) -> Certificate:
    return Certificate(
        first.lower - second.upper,
        first.upper - second.lower,
        first.delta + second.delta,
        first.episodes,
        first.refuted or second.refuted,
        estimate=first.estimate and second.estimate and difference(first.estimate, second.estimate),
        vacuous=first.vacuous and second.vacuous,
    )


def can_count(adapter: Adapter) -> bool:
    opaque = any(isinstance(codec, Opaque) for codec in (*adapter.observations, *adapter.actions))
    return not opaque and not isinstance(adapter, VectorAdapter)


def needs_counts(adapter: Adapter, objective: Objective) -> bool:
    """Whether episodes are too long to step through, or truncated too early to show a return."""
    has_floats = any(codec.has_floats for codec in (*adapter.observations, *adapter.actions))
    if adapter.players or has_floats or not can_count(adapter):
        return False
    if objective.is_total:
        return adapter.time_limit is not None or is_tabular_env(adapter.env)
    steps = objective.steps_to_see_return or 0
    if objective.is_infinite and (adapter.time_limit or steps) < steps:
        return True
    return too_long_to_step(adapter, objective)


def too_long_to_step(adapter: Adapter, objective: Objective) -> bool:
    is_long = (objective.steps_to_see_return or 0) > _LONG
    return is_long and not adapter.players and is_tabular_env(adapter.env)


class _FixedPolicyLearner(BuiltInLearner):
    """Plays the policy, or in a game has the sides take turns to learn a best response to it.

    This follows Li & Yang's Algorithms 7 and 9. Samples are counted by joint action, since folding
    the fixed side into the environment would pool steps at which it plays differently.
    """

    suits = ("mdp", "game", "discounted", "total")

    def __init__(
        self, task: Task, rng: np.random.Generator, strategies: Callable[[], list[Strategy]]
    ) -> None:
        super().__init__(task, rng)
        self._strategies, self._replying = strategies, 0

    def plan(self, now: Moment) -> Plan:
        problem = self._problem
        if not problem.is_game:
            return Plan(problem.policy(self._strategies()[0]))
        self._replying = 1 - self._replying
        joint = with_reply(
            problem, Evidence(problem).for_fixed_policy(), self._strategies(), self._replying
        )
        return until_grown(problem, joint, now, episodes=1 + now.episodes // 10)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*self._strategies())


class _WithPolicy(gym.ActionWrapper):
    """An environment with a black-box policy built in, and so with only one action.

    The result is a Markov chain even if the policy is random.
    """

    def __init__(self, adapter: GymAdapter, actor: BlackBox, rng: np.random.Generator) -> None:
        super().__init__(adapter.env)
        self.action_space = gym.spaces.Discrete(1)
        self._adapter, self._actor, self._rng = adapter, actor, rng

    def action_masks(self) -> list[bool]:
        return [True]

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._seen, self._step = self.env.reset(**options), 0
        return self._seen

    def step(self, action: Any) -> Any:
        observation, _, (legal, _) = self._adapter.observe(*self._seen)
        rank = self._actor.act(observation, self._step, self._rng.random, legal)
        result = self.env.step(self._actor.actions.unrank(rank))
        if self._actor.memory is not None:
            raise ValueError(
                "This policy has a state, so only its returns count. Declare return_range."
            )
        self._seen, self._step = (result[0], result[4]), self._step + 1
        return result
