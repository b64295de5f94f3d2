"""The outer loop of the average-reward learners, and the statistics that they plan from."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._data.counts import reward_moments
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.exact.average_reward import rough_policy
from hf_agents._planning.robust.limits import working_limits
from hf_agents._planning.robust.sets import successor_counts
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy

_PRECISION = 1e-7  # Of the recommended policy's gain, on rewards in [0, 1].


class Estimates(NamedTuple):
    """Dense statistics of each pair, with rewards scaled to [0, 1].

    If some states are still undiscovered, one more state with one untried pair stands for them all.
    """

    first: np.ndarray  # Each state's first pair.
    n: np.ndarray  # At least 1.
    p: np.ndarray  # Zeros for an untried pair.
    rewards: np.ndarray
    variances: np.ndarray
    states: float  # S, as declared.

    @classmethod
    def of(cls, problem: Problem, with_end: bool = False) -> "Estimates":
        """`with_end` adds a last state for the end of an episode, with one pair that keeps it."""
        seen, size = successor_counts(problem.counts)[:-1], problem.num_states
        extra = [size < problem.index.declared_states, with_end].count(True)
        counts = np.zeros((len(seen) + extra, size + extra))
        counts[: len(seen), :size] = seen[:, :-1]
        if with_end:
            counts[: len(seen), -1], counts[-1, -1] = seen[:, -1], 1
        (low, width), (means, variances) = reward_scale(problem), reward_moments(problem.counts)
        first = np.append(problem.arena.joint.first, len(seen) + 1 + np.arange(extra))
        n = np.maximum(counts.sum(axis=1), 1)
        rewards = padded((means - low) / width, len(n))
        variances = padded(variances / width**2, len(n))
        return cls(first, n, counts / n[:, None], rewards, variances, problem.index.capacity)

    @property
    def tried(self) -> np.ndarray:
        return self.p.sum(axis=1) > 0

    def upper_rewards(self, bonuses: np.ndarray) -> np.ndarray:
        return np.where(self.tried, np.minimum(self.rewards + bonuses, 1), 1)


def reward_scale(problem: Problem) -> tuple[float, float]:
    """The lowest reward, and the width of the range."""
    low = -working_limits(problem, 1).reward
    return low, (working_limits(problem, 0).reward - low) or 1.0


class EpochLearner(BuiltInLearner):
    """Follows the optimistic policy until the pair about to be played has doubled its count."""

    suits: ClassVar[tuple[str, ...]] = ("endless",)
    _ordered = False  # Whether `observe` needs the transitions in order.

    @abstractmethod
    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        """The action to take in each state, as a position in its action set."""

    def plan(self, now: Moment) -> Plan:
        positions = self.optimistic_positions(Estimates.of(self._problem), now.timesteps + 1)
        policy = self._problem.policy(Strategy.pure(positions[: self._problem.num_states]))
        return Plan(policy, np.maximum(self._problem.counts.visits, 1), ordered=self._ordered)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        """The best policy of the empirical model, with untried pairs as self-loops of lowest reward.

        This needs no dense table, so an agent that outgrew one can still predict and be saved.
        """
        problem = self._problem
        low, size = reward_scale(problem)
        means, _ = reward_moments(problem.counts)
        rewards = np.where(problem.counts.visits > 0, (means - low) / size, -1.0)
        mdp = EmpiricalModel.of(problem.counts).with_untried_staying(0).mdp()
        positions = rough_policy(mdp._replace(rewards=rewards), 1e-7)
        return problem.recommendation(Strategy.pure(positions))
