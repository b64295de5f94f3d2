"""Optimistic value iteration with an exploration bonus: UCBVI, MVP, Nash-VI, and their public base."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from hf_agents._learners.endless.epochs import reward_scale
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased, require_episodic
from hf_agents._learners.pacing import exploring_horizon, optimistic_limits, until_grown
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust.correlated import plan_jointly, require_short_horizon
from hf_agents._planning.robust.limits import Limits, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import as_flag, as_positive

_MOST_JOINT_STEPS = 1000  # A game with no horizon is planned, step by step, for this many.

_UCBVI_SCALE = 0.003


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
        steps = (
            min(exploring_horizon(problem, now), _MOST_JOINT_STEPS)
            if problem.objective.is_total
            else None
        )
        *_, joint = plan_jointly(problem, sets, limits, steps)
        return until_grown(problem, joint, now, steps)

    def _checked_bonus(self, now: Moment) -> np.ndarray:
        """Return the bonus with a row for each term, or raise if it is not valid.

        Compiled code checks no shapes, and a NaN would silently decide a choice.
        """
        visits = np.maximum(self._problem.counts.visits, 1.0)
        bonus, terms = self.bonus(visits, now), np.empty((len(Bonus._fields), len(visits)))
        try:
            terms[0], terms[1], terms[2] = bonus if isinstance(bonus, Bonus) else Bonus(bonus)
        except (TypeError, ValueError):
            terms[:] = np.nan
        if not 0 <= terms.min() <= terms.max() < np.inf:
            raise ValueError(
                f"{type(self).__name__}.bonus() must return finite numbers of at least 0, one for "
                f"each of the {len(visits)} pairs or one for all, or a Bonus of such, not {bonus!r}."
            )
        return terms

    def _sets(self, bonus: np.ndarray, side: int) -> ConfidenceSets:
        """Return the empirical model, with the bonus in favour of `side`."""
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


class UCBVI(OptimisticLearner):
    """UCBVI with Bernstein bonuses (Azar, Osband & Munos, 2017).

        bonus = sqrt(8·Var(r + V')·L/n) + 14·H·L/(3n)

    Departures: those of `OptimisticLearner`, with `scale` on L, and no correction of the variance.

    With `as_printed` it is the paper's Algorithms 1, 2 and 4. It replans after every episode, caps Q
    at H, and recommends the policy that it would play next. With L = ln(5·S·A·T/δ), and with
    rewards in [0, 1],

        bonus = sqrt(8·Var(V')·L/n) + 14·H·L/(3n) + sqrt(8·H²/n)

    Departures: T is the number of steps so far, with one more episode. The rewards are estimated, and
    other ranges are scaled. The last term is the paper's until a state has had 1e4·H·S²·A·L² visits,
    and stays so here. Q is not kept below its last value, which would take a table for every step.
    Ties at the cap go to the action that is best without it.
    """

    suits = ("mdp", "discounted", "total")

    def __init__(
        self,
        task: Task,
        rng: np.random.Generator,
        scale: float = _UCBVI_SCALE,
        as_printed: bool = False,
    ) -> None:
        super().__init__(task, rng, scale)
        self._as_printed = as_flag(as_printed, "as_printed")
        if self._as_printed:
            require_episodic(self._problem, tuned=scale != _UCBVI_SCALE)

    def plan(self, now: Moment) -> Plan:
        if self._as_printed:
            return Plan(self._problem.policy(self._printed_strategy()), episodes=1)
        return super().plan(now)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        if self._as_printed:
            return self._problem.recommendation(self._printed_strategy())
        return super().recommend()

    def _printed_strategy(self) -> Strategy:
        problem, (low, width) = self._problem, reward_scale(self._problem)
        horizon, visits = problem.steps, np.maximum(problem.counts.visits, 1)
        S, A, T = self.task.max_states, problem.num_actions, problem.data.timesteps + horizon
        L = math.log(5 * S * A * T / self.task.delta)
        extra = width * horizon * (14 * L / (3 * visits) + np.sqrt(8 / visits))
        sets = self._sets(np.array([extra, np.sqrt(8 * L / visits), 0 * extra]), 0)
        # A huge reward limit keeps the bonus from saturating, so that only the cap at H binds.
        limits = Limits(1e3 * float(extra.max()), horizon * max(low + width, 0), scale=width)
        return plan_for(problem, sets, 0, limits=limits).free

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate = self.scale * (self.log_term(now) / visits)
        return Bonus(deviations=np.sqrt(8 * rate), room=14 * rate / 3)


class MVP(OptimisticLearner):
    """Monotonic value propagation (Zhang, Ji & Du, 2021), with the constants of Zhang et al. (2024).

        bonus = c1·sqrt(Var(V')·L/n) + c2·sqrt(r̂·L/n) + c3·L/n,   c1 = 460/9, c2 = 2√2, c3 = 544/9

    Departures: those of `OptimisticLearner`, with `scale` on the whole bonus. The variance includes
    the reward's. The paper's rewards lie in [0, 1]; here |r̂| is taken times the size of a reward.
    """

    suits = ("mdp", "discounted", "total")

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.0003) -> None:
        super().__init__(task, rng, scale)

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        c1, c2, c3 = 460 / 9, 2 * math.sqrt(2), 544 / 9
        rate, means = self.log_term(now) / visits, np.abs(self.task.mean_rewards)
        return Bonus(
            reward=self.scale * c2 * np.sqrt(means * self.reward_size * rate),
            deviations=self.scale * c1 * np.sqrt(rate),
            room=self.scale * c3 * rate,
        )


class NashVI(OptimisticLearner):
    """Optimistic Nash value iteration (Liu, Yu, Bai & Jin, 2021).

        Q± = r̂ + p̂·V± ± (sqrt(Var(r + V±)·L/n) + H·L/n),   play a coarse correlated equilibrium of Q±

    Departures: those of `OptimisticLearner`, with `scale` on L. The second bonus, a share of V⁺ - V⁻,
    is dropped.
    """

    suits = ("game", "total")

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.3) -> None:
        super().__init__(task, rng, scale)

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate = self.scale * (self.log_term(now) / visits)
        return Bonus(deviations=np.sqrt(rate), room=rate)
