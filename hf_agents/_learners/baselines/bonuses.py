"""Optimistic value iteration with an exploration bonus: the base of UCBVI, MVP and users' learners."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import exploring_horizon, optimistic_limits, until_grown
from hf_agents._planning.empirical import empirical
from hf_agents._planning.robust.correlated import plan_jointly, require_short_horizon
from hf_agents._planning.robust.limits import working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_envs._inputs import as_positive


class Bonus(NamedTuple):
    """The terms of a bonus. Each is one number, or one for each pair, and none is negative.

    The last two saturate: they never lift a Q-value above the highest possible r + V(s').

    Attributes:
        reward: Added to the reward.
        deviations: A number of standard deviations of r + V(s'), as in Bernstein's inequality.
        room: A fraction of the distance from the Q-value up to the highest possible one. It takes
            the place of the terms in H of published bonuses.
    """

    reward: np.ndarray | float = 0.0
    deviations: np.ndarray | float = 0.0
    room: np.ndarray | float = 0.0


class OptimisticLearner(ModelBased):
    """Plans on the empirical model plus a bonus, which is all that a subclass supplies.

    It has the default learner's counts, compiled planner, replanning and recommendation. An untried
    pair gets the highest possible Q-value. With `suits = ("game",)` each side gets the bonus in its
    own favour, and they play a coarse correlated equilibrium.

    Args:
        scale: Kept as `self.scale`, for `bonus` to use: published bonuses are far too large to
            learn quickly.
    """

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 1.0) -> None:
        super().__init__(task, rng)
        self.scale = as_positive(scale, "scale")
        if task.kind == "game" and task.horizon is not None:
            require_short_horizon(self._problem)

    @abstractmethod
    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus | np.ndarray | float:
        """What to add to each pair's reward, or a `Bonus`. It is asked once for each plan.

        Args:
            visits: The number of samples of each pair, as floats, with 1 in place of 0.
        """

    def log_term(self, now: Moment) -> float:
        """The L of most bonuses: ln(pairs × episodes / delta)."""
        return math.log(self._problem.num_pairs * (now.episodes + 1) / self.task.delta)

    @property
    def reward_size(self) -> float:
        """The greatest |reward| that was declared, or else the greatest seen and at least 1."""
        return max(working_limits(self._problem, side).reward for side in (0, 1))

    def plan(self, now: Moment) -> Plan:
        """Follow the optimistic policy, until the pair about to be played has grown its count."""
        problem, bonus = self._problem, self._checked_bonus(now)
        sets = [self._sets(bonus, side) for side in problem.sides]
        if not problem.is_game:
            return self._explore(sets[0], now)
        limits = [optimistic_limits(problem, side, now.episodes) for side in problem.sides]
        steps = min(exploring_horizon(problem, now), 1000) if problem.objective.is_total else None
        *_, joint = plan_jointly(problem, sets, limits, steps)
        return until_grown(problem, joint, now, steps)

    def _checked_bonus(self, now: Moment) -> np.ndarray:
        """The bonus, with a row for each term.

        It is validated here, since compiled code checks no shapes, and a NaN would silently decide a
        choice.
        """
        visits = np.maximum(self._problem.counts.visits, 1.0)
        given, terms = self.bonus(visits, now), np.empty((len(Bonus._fields), len(visits)))
        try:
            terms[0], terms[1], terms[2] = given if isinstance(given, Bonus) else Bonus(given)
        except (TypeError, ValueError):
            terms[:] = np.nan
        if not 0 <= terms.min() <= terms.max() < np.inf:
            raise ValueError(
                f"{type(self).__name__}.bonus() must return finite numbers of at least 0, one for "
                f"each of the {len(visits)} pairs or one for all, or a Bonus of such, not {given!r}."
            )
        return terms

    def _sets(self, bonus: np.ndarray, side: int) -> ConfidenceSets:
        problem, (extra, deviations, room) = self._problem, bonus
        entries, sign = problem.counts.entries, 1 - 2 * side
        if not extra.any():
            return empirical(problem.counts).with_bonuses(room, deviations)
        # An untried pair gets the bonus on top of the best outcome, or tried pairs could outrank it.
        untried = np.flatnonzero((problem.counts.visits == 0) & (extra > 0))
        best = working_limits(problem, side).reward
        rewards = entries["reward"] + sign * np.append(extra, 0)[entries["pair"]]  # START is -1.
        undiscovered = np.full(len(untried), problem.num_states + 1)
        return ConfidenceSets.of(
            np.append(entries["pair"], untried),
            np.append(entries["successor"], undiscovered),
            np.append(entries["count"], np.ones(len(untried))),
            np.append(rewards, sign * (best + extra[untried])),
            problem.counts.sizes,
        ).with_bonuses(room, deviations)
