"""The most that one reward and the remaining rewards can be worth to the maximising side."""

import math
from typing import NamedTuple

from hf_agents._core.compiled import ULP, inner_kernel
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.timing import Timing
from hf_envs._inputs import Range


class Limits(NamedTuple):
    reward: float
    value: float = math.inf
    unseen: float = math.inf  # A guess at the most that one outcome is worth. Proofs make none.
    discount: float = 1.0
    beyond: float = 0.0  # The steps that follow those being planned: none, or infinitely many.
    scale: float = (
        math.inf
    )  # Larger rewards are penalties, too large to judge ties and rounding by.

    @classmethod
    def of(cls, reward_range: Range, value_range: Range | None, side: int) -> "Limits":
        """The upper ends for side 0. Side 1 maximises the negated rewards."""
        sign, end = (1.0, 1) if side == 0 else (-1.0, 0)
        return cls(sign * reward_range[end], sign * value_range[end] if value_range else math.inf)

    def timed(self, timing: Timing) -> "Limits":
        return self._replace(
            discount=float(timing.discount), beyond=math.inf if timing.infinite else 0.0
        )


def declared_limits(
    objective: Objective, declared: Declarations, side: int, rewards: Range = (-math.inf, math.inf)
) -> Limits:
    """`rewards` serves if no reward range is declared."""
    limits = Limits.of(declared.reward_range or rewards, declared.value_range, side)
    return limits._replace(discount=objective.gamma, beyond=math.inf if objective.infinite else 0.0)


def working_limits(problem: Problem, side: int) -> Limits:
    """The declared limits. Undeclared rewards are taken to reach ±1, or further once seen to.

    Trusting only the rewards seen so far would let a small reward hide a large one.
    """
    low, high = problem.counts.reward_span or (0, 0)
    return declared_limits(problem.objective, problem.declared, side, (min(low, -1), max(high, 1)))


def return_limits(objective: Objective, declared: Declarations) -> Range:
    """Sure bounds on an episode's return. A value range bounds only its expectation."""
    low, high = declared.return_range or (-math.inf, math.inf)
    if declared.reward_range is None:
        return low, high
    caps = [declared_limits(objective, declared, side)._replace(value=math.inf) for side in (0, 1)]
    most, least = (value_cap(each, objective.steps) for each in caps)
    return max(low, -least), min(high, most)


@inner_kernel
def value_cap(limits: Limits, steps: int) -> float:
    """The most that `steps` remaining steps can be worth; an episode may end after the first."""
    weight = steps + limits.beyond
    if weight == 0:
        return 0.0
    if limits.discount < 1:
        kept = -math.expm1(weight * math.log(max(limits.discount, 1e-300)))
        weight = kept / (1 - limits.discount) * (1 + 4 * ULP)
    return min(limits.value, max(limits.reward, weight * limits.reward))


@inner_kernel
def cap_rise(limits: Limits, steps: int) -> float:
    """The slope of a line that stays above the cap from `steps` on, since the cap is concave."""
    rising = limits.reward > 0 and value_cap(limits, steps) < limits.value
    return limits.reward * limits.discount ** (steps + limits.beyond) if rising else 0.0


@inner_kernel
def unseen_value(limits: Limits, cap: float) -> float:
    """The best reward, and then the best state or the end of the episode."""
    return min(limits.reward + limits.discount * max(cap, 0.0), limits.unseen)
