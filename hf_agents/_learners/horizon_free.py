"""The default learner: the practical core of Li & Yang (2023), Algorithms 2 and 3.

    repeat:
        Q_h(s, a) = an optimistic Bellman backup of V_{h+1}                 for h = H, ..., 1
        V_h(s)    = max_a Q_h(s, a), or in a game the value of the matrix Q_h(s, ·, ·)
        play greedily on Q until the pair about to be played has doubled its count

With an epsilon, the backup maximises over the certificate's own KL balls. Without one, a pair with n
samples gets its mean Bellman target r + V' plus a bonus, whose weights are in pacing.py. With
c = radius/n, the bonus is

    sqrt(2·(variance + recheck·lag)·c·Var(r + V'))
    + (near + recheck·lag)·ρ·c × the distance to the highest target seen from the same state
    + (far·ρ + retry·L)·c × the distance to the highest possible target, or the `_reach` if less

The first term allows for the outcomes that the pair has had, the second for those of the state's
other actions, and the third for all others. ρ is the probability that the pair is stochastic at all.
L = ln⁺(quota/n), where the quota is a number of visits that grows with the episodes so far. So a
pair that was abandoned after bad luck is tried again, while those in use have L = 0. That term falls
like 1/n, so it cannot undo bad luck over dozens of samples. For that the first two terms grow with
the pair's `_lag`. A bonus that is tiny beside the pair's Q-value is dropped, or the policy would linger
in zero-reward loops.

Departures from the paper:

- KL balls or the bonus take the place of its confidence boxes, which need far more episodes.
- There is no reward-free stage and no omitted set: nothing here grows with H without them.
- In a game each side plays for its own upper bound, in place of the joint equilibrium.
- It recommends the best policy of the empirical model under a small penalty, and not the policy of a
  random episode.
"""

import math
from typing import Any

import numpy as np

from hf_agents._bounds.induction import coarseness_for
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._core.layout import START
from hf_agents._data.problem import Problem
from hf_agents._learners.fitted.sharing import Sharing, shared_components
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import (
    TUNING,
    exploring_horizon,
    longest_wait,
    optimistic_limits,
    until_grown,
    usual_wait,
)
from hf_agents._planning.on_counts import optimistic, plan_for
from hf_agents._planning.robust.limits import working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import STEPWISE
from hf_agents._policies.policy import Policy
from hf_envs._inputs import as_flag, as_positive


class HorizonFree(ModelBased):
    """The default learner.

    Args:
        radius: Scales the exploration bonus when there is no epsilon.
        share: Whether states with components may share their samples, as fitted/sharing.py does.
    """

    suits = ("mdp", "game", "discounted", "total")
    closes_gap = True

    def __init__(
        self, task: Task, rng: np.random.Generator, radius: float = 0.6, share: bool = True
    ) -> None:
        super().__init__(task, rng)
        self._radius = as_positive(radius, "radius")
        self._value_size = 0.0
        components = shared_components(self._problem) if as_flag(share, "share") else None
        self._sharing = components and Sharing(components, rng)

    @property
    def sharing(self) -> Sharing | None:
        """None for the plain table, which an agent that starts from a log keeps to."""
        has_begun = self._sharing and self._sharing.has_begun
        return self._sharing if has_begun or not self._problem.data.fingerprints else None

    def plan(self, now: Moment) -> Plan:
        if now.epsilon is not None and self._problem.declared.reward_range is not None:
            return self._plan_to_prove(now, now.epsilon)
        plan = self._explore(self._optimistic_sets(now), now)
        return self.sharing.guided(self._problem, plan, now) if self.sharing else plan

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        by_table = super().recommend
        return self.sharing.recommend(self._problem, by_table) if self.sharing else by_table()

    def _optimistic_sets(self, now: Moment) -> ConfidenceSets:
        problem, radius = self._problem, self._radius
        randomness = _randomness(problem, assumed=1)
        variance, near, far = TUNING.game_bonus if problem.is_game else TUNING.bonus
        deficit = np.log(
            np.maximum(_visit_quota(problem, now) / np.maximum(problem.counts.visits, 1), 1)
        )
        recheck = TUNING.recheck * _lag(problem)
        return self._weighted_sets(
            radius * (variance + recheck),
            radius * (near + recheck) * randomness,
            radius * (far * randomness + TUNING.retry * deficit),
            TUNING.negligible / exploring_horizon(problem, now),
            _reach(problem, now),
        )

    def _pessimistic_sets(self) -> ConfidenceSets:
        if self._problem.is_game:
            return super()._pessimistic_sets()
        variance, near, far = TUNING.penalty
        return self._weighted_sets(variance, near * _randomness(self._problem, assumed=0), far)

    def _plan_to_prove(self, now: Moment, epsilon: float) -> Plan:
        """Be optimistic in the certificate's own sets, which samples the pairs that widen its gap."""
        problem, evidence = self._problem, Evidence(self._problem)
        sets, horizon, cutoff = [evidence.for_side(side) for side in problem.sides], None, None
        coarseness = TUNING.coarser * coarseness_for(2 * epsilon, self._value_size)
        # Any slack would make a free loop look better than its exits.
        if problem.objective.is_total:
            horizon = cutoff = exploring_horizon(problem, now)
            coarseness = STEPWISE
            if (wait := longest_wait(problem)) > 2:  # Waiting changes no total, so plan it shorter.
                sets, horizon = (
                    [evidence.for_any_policy.sped_up(wait)] * 2,
                    100 + int(cutoff / wait),
                )
        sweeps = [plan_for(problem, sets[s], s, None, coarseness, horizon) for s in problem.sides]
        self._value_size = max(abs(planned.value) for planned in sweeps)
        return until_grown(problem, optimistic(problem, sweeps), now, cutoff)

    def state_dict(self) -> dict[str, Any]:
        return {
            "value_size": self._value_size,
            "sharing": self._sharing and self._sharing.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._value_size = float(state["value_size"])
        if self._sharing and state["sharing"]:
            self._sharing.load_state_dict(state["sharing"])
        else:
            self._sharing = None


def _reach(problem: Problem, now: Moment) -> float:
    """How much better than a pair's own mean an outcome may be that its state has never had.

    That is one reward, and while some state is undiscovered, a few times what an episode has earned.
    The best conceivable return is far beyond that on a task that pays at every step.
    """
    if problem.is_game:
        return math.inf
    earned = max(problem.data.total_reward, 0) / max(now.timesteps, 1) * problem.steps
    size = _largest_reward(problem)
    has_undiscovered = problem.num_states < problem.index.declared_states
    return size + TUNING.earnings * earned if has_undiscovered else size


def _visit_quota(problem: Problem, now: Moment) -> float:
    """The number of visits below which a pair gets the extra bonus for retrying.

    It is lower where an unseen outcome is valued at many rewards, since the bonus would then
    outweigh any loss from retrying.
    """
    limits, wait = optimistic_limits(problem, 0, now.episodes), usual_wait(problem)
    rewards = limits.unseen / limits.reward if limits.reward > 0 else math.inf
    reach = max(min(rewards, problem.steps / wait), 1)
    return TUNING.retry_rate * now.episodes / problem.num_pairs * wait / math.sqrt(reach)


def _lag(problem: Problem) -> np.ndarray:
    """The logarithm of how far each pair's visits fall short of its share of the rewards so far.

    A retry costs about one reward, so a task that has paid many can afford more of them. The lag sets
    in only once a pair has had some moves, since `retry` serves it until then.
    """
    data, visits = problem.data, problem.counts.visits
    paid = abs(data.total_reward) / (_largest_reward(problem) or math.inf)
    share = min(TUNING.recheck_rate * paid, TUNING.retry_rate * data.episodes) / problem.num_pairs
    if problem.is_game or share <= 1:
        return np.zeros(len(visits))
    settled = np.clip(visits / usual_wait(problem) / TUNING.settling - 0.5, 0, 1)
    return np.log((share / np.maximum(visits, 1)).clip(1)) * settled


def _largest_reward(problem: Problem) -> float:
    return max(working_limits(problem, side).reward for side in (0, 1))


def _randomness(problem: Problem, assumed: int) -> np.ndarray | float:
    """The posterior probability that each pair is stochastic.

    The prior comes from the fraction of pairs that have had several outcomes, with `assumed` added
    to their number. A stochastic pair is taken to repeat one outcome n times with probability 1/n.
    """
    visits = problem.counts.visits
    varied = np.bincount(problem.counts.entries["pair"] - START, minlength=len(visits) + 1)[1:] > 1
    retried = np.count_nonzero(visits > 1) + 1
    prior = min(TUNING.stochastic_weight * (assumed + np.count_nonzero(varied)) / retried, 1.0)
    if problem.is_game:
        return prior  # An opponent would find the one pair that only seemed deterministic.
    return np.where(varied, 1.0, prior / (prior + (1 - prior) * np.maximum(visits, 1)))
