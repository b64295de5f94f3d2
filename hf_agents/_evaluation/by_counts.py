"""A given policy's value in an environment, from the counts of the transitions that it plays."""

import warnings
from dataclasses import replace

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.checks.declarations import require_reward_range
from hf_agents._core.split import GIVEN_POLICY, GIVEN_STRATEGIES
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.candidates import Return
from hf_agents._estimates.estimate import NEGLIGIBLE_TAIL, Estimate, mean_of
from hf_agents._estimates.from_counts import CountsEstimator
from hf_agents._estimates.policy_evaluation import PolicyEvaluation
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.black_boxes import Lookup
from hf_agents._evaluation.given import GivenStrategies, WithPolicy
from hf_agents._learners.given_policy import GivenPolicyLearner
from hf_agents._learners.task import Task
from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.environments.terms import problem_on
from hf_agents._training.budget import Budget
from hf_agents._training.collector import Collector
from hf_agents._training.loop import train


class CountedPlay:
    """Plays the actors as an agent would, with its simulator and its checks."""

    def __init__(
        self,
        adapter: Adapter,
        objective: Objective,
        declared: Declarations,
        actors: list[Actor],
        rng: np.random.Generator,
    ) -> None:
        split = GIVEN_STRATEGIES if adapter.players else GIVEN_POLICY
        problem = problem_on(adapter, objective, declared, split)
        if not adapter.players:
            actor = actors[0]
            if actor.black_box and not (declared.deterministic_steps or declared.min_probability):
                # The policy may be random, so a known model can no longer rule out any outcome.
                adapter, actors = GymAdapter(WithPolicy(adapter.env, actor, rng)), []
                declared = replace(
                    problem.declared, deterministic_steps=False, min_probability=None
                )
                problem = problem_on(adapter, objective, declared, split)
            elif actor.black_box and not isinstance(actor.black_box, Lookup):
                warnings.warn(
                    "These declarations hold only if the policy answers the same each time, which can "
                    "be spot-checked but not proved. If it is ever random, pass a table or leave them "
                    "out.",
                    stacklevel=4,
                )
            actor.select_masks(adapter.masks[0])

        task, self._given = Task(problem), GivenStrategies(problem, adapter, actors)
        self.collector = Collector(task, GivenPolicyLearner(task, rng, self._given), rng)
        self.collector.connect(adapter)
        self.collector.on_returns = self._keep
        self._returns: list[Return] = []

    def _keep(self, returns: np.ndarray) -> None:
        self._returns += returns[np.isfinite(returns[:, 0])].tolist()

    def certify(self, budget: Budget) -> Certificate:
        problem = self.collector.problem
        if problem.declared.reward_range is None and problem.kind != "game":
            raise ValueError(
                "certify needs bounds. Declare return_range, or else reward_range. An estimate "
                "needs neither."
            )
        require_reward_range(problem)
        train(self.collector, budget, self._certificate)
        found = self.collector.recorder.checked(self._certificate())
        sampled = problem.kind != "game" and problem.counts.visits.any()
        return replace(found, estimate=self.estimate() if sampled else None)

    def _certificate(self) -> Certificate:
        strategies, certifier = self._given(), Certifier(self.collector.problem)
        if certifier.problem.kind == "game":
            return certifier.of_duality_gap(strategies)
        return certifier.of_policy(strategies[0], self._returns)

    def estimate(self) -> Estimate:
        """The mean return, unless truncation hid so much that the model must make up for it."""
        totals, tails = np.reshape(self._returns, (-1, 2)).T
        if len(totals) and tails.mean() < NEGLIGIBLE_TAIL:
            return mean_of(totals)
        return CountsEstimator(
            PolicyEvaluation(SampleModel(self.collector.problem), self._given()[0])
        ).value()
