"""Li & Yang's confidence boxes: an interval on each transition probability and on each mean reward.

Algorithms 2, 3, 7 and 9 plan over them. They are for the auxiliary environment, in which the pairs
that exploration *omitted* end the episode.

    iota  = ln(2/delta_conf)
    w(s') = 5·sqrt(p̂(s')·iota/N) + 5·iota/N
    wr    = sqrt(4·v̂·iota/N) + 10·iota/N
    Qup   = min(min(r̂ + wr, 1) + BoxMax(Vup), 1)

Departures: the declared ranges take the place of ±1. The successors are the discovered states, the
end of the episode, and one that stands for all the undiscovered states together.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._data.counts import Counts, reward_moments
from hf_agents._data.problem import Problem
from hf_agents._learners.pacing import optimistic_limits
from hf_agents._learners.paper.constants import MOST_STATES
from hf_agents._planning.on_counts import plan_for, with_reply
from hf_agents._planning.robust.correlated import plan_jointly
from hf_agents._planning.robust.limits import Limits, working_limits
from hf_agents._planning.robust.sets import BOX, ConfidenceSets, successor_counts
from hf_agents._planning.robust.sweep import sweep
from hf_agents._policies.strategy import Strategy


def iota_for(problem: Problem, episodes: int, delta: float) -> float:
    """ln(2/delta_conf), where delta_conf = delta/(16·S²·A·K)."""
    log_states = problem.index.log_declared_states
    return math.log(32 * problem.num_actions * episodes / delta) + 2 * log_states


def assumed_limits(problem: Problem, side: int) -> Limits:
    """Limits on values. The paper assumes that a value is at most about one reward.

    With no `value_range` that is assumed here too, until a reward is seen before an episode's end.
    """
    limits, assumed = working_limits(problem, side), optimistic_limits(problem, side, 0).unseen
    return Limits(limits.reward, min(limits.value, assumed))


class Boxes(NamedTuple):
    """The boxes around one stage's `counts`, with `w` and `wr` multiplied by `width`."""

    problem: Problem
    counts: Counts
    omitted: np.ndarray
    iota: float
    width: float

    def for_rewards(self, side: int) -> ConfidenceSets:
        """The sets in which `side` plans. An omitted pair pays 0 and ends the episode."""
        means, variances = reward_moments(self.counts)
        highest = working_limits(self.problem, side).reward
        size = max(highest, working_limits(self.problem, 1 - side).reward)
        rate = self.iota / np.maximum(self.counts.visits, 1)
        wr = self.width * (np.sqrt(4 * variances * rate) + 10 * size * rate)
        rewards = np.minimum((1 - 2 * side) * means + wr, highest)
        return self._sets(np.where(self.omitted, 0, rewards))

    def for_reaching(self) -> ConfidenceSets:
        """The sets of Algorithm 4, in which only the omitted pairs pay."""
        return self._sets(self.omitted.astype(float))

    def _sets(self, rewards: np.ndarray) -> ConfidenceSets:
        counts = successor_counts(self.counts)  # The last row is the start.
        size = self.problem.num_states
        samples = counts.sum(axis=1, keepdims=True)
        p = np.pad(counts / np.maximum(samples, 1), ((0, 0), (0, 1)))
        rate = self.iota / np.maximum(samples, 1)
        w = self.width * (5 * np.sqrt(p * rate) + 5 * rate)
        w[:, size + 1] *= min(self.problem.index.declared_states - size, MOST_STATES)
        omitted = np.append(self.omitted, False)
        p[omitted], w[omitted], w[-1] = np.eye(1, size + 2, size), 0, 0
        low, high = np.maximum(p - w, 0), np.minimum(p + w, 1)

        listed = (high > 0) & ((samples > 0) | omitted[:, None])
        return ConfidenceSets(
            BOX,
            offsets=np.append(0, listed.sum(axis=1).cumsum()).astype(np.uint32),
            successors=np.nonzero(listed)[1].astype(np.uint32),
            probabilities=low[listed],
            rewards=np.zeros(listed.sum()),
            bonuses=np.append(rewards, 0.0),
            rooms=(high - low)[listed],
        )


def optimistic_play(boxes: Boxes) -> tuple[list[Strategy], Strategy]:
    """Plan as Algorithms 2 and 3 do. Return each choosing side's strategy, and the joint one to play."""
    problem = boxes.problem
    sets = [boxes.for_rewards(side) for side in problem.sides]
    limits = [assumed_limits(problem, side) for side in problem.sides]
    if problem.is_game:
        *marginals, joint = plan_jointly(problem, sets, limits)
        return marginals, joint
    best = plan_for(problem, sets[0], 0, limits=limits[0]).free
    return [best], best


def upper_value(boxes: Boxes, joint: Strategy, side: int) -> float:
    """Bound from above what `side` gets under `joint`, as Algorithm 7 does."""
    problem = boxes.problem
    arena, limits = problem.arena.controlled_by(1 - side), assumed_limits(problem, side)
    return sweep(boxes.for_rewards(side), arena, problem.steps, limits, side, joint).value


def optimistic_reply(boxes: Boxes, strategies: list[Strategy], side: int) -> Strategy:
    """Plan the best response of `side` for Algorithm 9, and return the joint strategy to play."""
    limits = assumed_limits(boxes.problem, side)
    return with_reply(boxes.problem, boxes.for_rewards(side), strategies, side, limits)
