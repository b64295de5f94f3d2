"""What planning knows beforehand: the timing of the rewards, and upper limits on them.

The limits follow from the declarations. The limit on the return with a given number of steps left is
called the *cap*.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import ULP, inner_kernel
from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import Objective, backups_to_converge
from hf_agents._data.problem import Problem
from hf_envs._inputs import Range


class Timing(NamedTuple):
    """The return is the sum of `steps` rewards, discounted by `discount`.

    If `infinite`, all rewards count, and `steps` is only the most backups to make. With `layers`,
    state s occurs at step `layers[s]` alone. `final` has the values that follow the last step, if they
    are not the cap.
    """

    steps: int
    discount: float = 1.0
    infinite: bool = False
    layers: np.ndarray | None = None
    final: np.ndarray | None = None

    @classmethod
    def forever(cls, discount: float) -> "Timing":
        return cls(backups_to_converge(discount), discount, True)


def timing_of(problem: Problem) -> Timing:
    """For a total, this is the long horizon that stands in for it in plans, and never in proofs."""
    objective = problem.objective
    if objective.is_discounted:
        return Timing.forever(objective.gamma)
    layers = problem.index.layers() if objective.step_dependent else None
    return Timing(problem.steps, objective.gamma, layers=layers)


class Limits(NamedTuple):
    """Upper limits for one side, in terms of the rewards that it maximises."""

    reward: float
    value: float = math.inf
    # A heuristic limit on an unseen outcome's Bellman target. Certificates leave it infinite.
    unseen: float = math.inf
    discount: float = 1.0
    beyond: float = 0.0  # The steps that follow those being planned: none, or infinitely many.
    # Rewards of a greater magnitude are taken for penalties, and do not scale the tolerances.
    scale: float = math.inf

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
    """The limits for `side` that a proof may use. `rewards` is the range if none is declared.

    For a total, the top of `value_range` bounds the optimum of an MDP, and so any policy's total.
    Its bottom says nothing of a given policy, and neither end binds a side whose opponent may loop.
    `return_range` bounds every partial sum, so its width, with 0 included, bounds what can follow.
    """
    limits = Limits.of(declared.reward_range or rewards, declared.value_range, side)
    if objective.is_total:
        low, high = declared.return_range or (-math.inf, math.inf)
        of_optimum = limits.value if (objective.kind, side) == ("mdp", 0) else math.inf
        limits = limits._replace(value=min(of_optimum, max(high, 0) - min(low, 0)))
    return limits._replace(
        discount=objective.gamma, beyond=math.inf if objective.is_infinite else 0.0
    )


def working_limits(problem: Problem, side: int) -> Limits:
    """The declared limits. Undeclared rewards are taken to reach ±1, or further once seen to.

    Trusting only the rewards seen so far would let a small reward hide a large one.
    """
    low, high = problem.counts.reward_span or (0, 0)
    return declared_limits(problem.objective, problem.declared, side, (min(low, -1), max(high, 1)))


def return_limits(objective: Objective, declared: Declarations) -> Range:
    """Bounds on every episode's return. `value_range` is not used: it bounds only the mean."""
    low, high = declared.return_range or (-math.inf, math.inf)
    if declared.reward_range is None:
        return low, high
    caps = [declared_limits(objective, declared, side)._replace(value=math.inf) for side in (0, 1)]
    most, least = (value_cap(each, objective.steps) for each in caps)
    return max(low, -least), min(high, most)


def rest_limits(objective: Objective, declared: Declarations, steps_left: int) -> Range:
    """Bounds on the expected rest of an episode. Without a horizon, `steps_left` does not matter."""
    most, least = (value_cap(declared_limits(objective, declared, s), steps_left) for s in (0, 1))
    return -least, most


def value_limits(problem: Problem) -> Range:
    """Bounds on every policy's value from the start."""
    low, high = return_limits(problem.objective, problem.declared)
    most, least = (declared_limits(problem.objective, problem.declared, s).value for s in (0, 1))
    return max(low, -least), min(high, most)


def highest_value(problem: Problem, side: int) -> float:
    """The cap at the start of an episode."""
    return value_cap(working_limits(problem, side), problem.steps)


@inner_kernel
def value_cap(limits: Limits, steps: int) -> float:
    """The highest possible value with `steps` steps left. The episode may end after the first."""
    weight = steps + limits.beyond
    if weight == 0:
        return 0.0
    if limits.discount < 1:
        kept = -math.expm1(weight * math.log(max(limits.discount, 1e-300)))
        weight = kept / (1 - limits.discount) * (1 + 4 * ULP)
    return min(limits.value, weight * limits.reward if limits.reward > 0 else limits.reward)


@inner_kernel
def cap_rise(limits: Limits, steps: int) -> float:
    """The slope of a line that stays above the cap from `steps` on, since the cap is concave."""
    rising = limits.reward > 0 and value_cap(limits, steps) < limits.value
    return limits.reward * limits.discount ** (steps + limits.beyond) if rising else 0.0


@inner_kernel
def unseen_value(limits: Limits, cap: float) -> float:
    """The highest Bellman target: the best reward, followed by the best state or by termination."""
    return min(limits.reward + limits.discount * max(cap, 0.0), limits.unseen)
