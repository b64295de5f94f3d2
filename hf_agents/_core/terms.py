"""The objective (which return is maximised), and the user's declarations about the environment."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

from hf_envs._inputs import MAX_HORIZON, Range, as_flag, as_fraction, as_number, as_range

_CONSTRAINED_STEPS = 10_000  # A constrained policy is planned and played step by step.


@dataclass(frozen=True)
class Objective:
    """Which return is maximised."""

    kind: str  # "mdp", "game" or "endless".
    horizon: int | None
    gamma: float = 1.0
    step_dependent: bool = False
    cost_limit: float | None = (
        None  # On the expected total of the costs, discounted like the reward.
    )

    def __post_init__(self) -> None:
        if self.cost_limit is not None:
            object.__setattr__(self, "cost_limit", as_number(self.cost_limit, "cost_limit"))
            self._require_constrainable()
        if self.infinite and self.step_dependent:
            raise ValueError(
                "step_dependent=True needs a last step. Pass horizon=N (--horizon N) too."
            )
        discounted = self.infinite and not self.total
        if discounted and backups_to_converge(self.gamma) > 100 * MAX_HORIZON:
            raise ValueError(
                f"gamma={self.gamma!r} is so near 1 that rounding errors blur the bounds. Keep "
                f"1/(1 - gamma) below {MAX_HORIZON:.0e}."
            )

    def _require_constrainable(self) -> None:
        if self.kind == "game":
            raise ValueError("A game takes no cost_limit. For one player, use FixedOpponent.")
        if self.kind == "endless" or self.steps > _CONSTRAINED_STEPS:
            raise ValueError(
                f"A cost_limit needs a horizon of at most {_CONSTRAINED_STEPS:,} steps, or a gamma of "
                f"at most {1 - 1 / _CONSTRAINED_STEPS}. Pass horizon=N (--horizon N) or gamma (--gamma)."
            )

    @property
    def constrained(self) -> bool:
        return self.cost_limit is not None

    @property
    def infinite(self) -> bool:
        """Whether every reward of an episode counts, however late, with or without a discount."""
        return self.horizon is None and self.kind != "endless"

    @property
    def total(self) -> bool:
        """Whether it is the total reward until the episode ends, with no horizon and no discount."""
        return self.infinite and self.gamma == 1

    @property
    def steps(self) -> int:
        """The horizon, or else the effective horizon 1/(1 - gamma). A total has no limit."""
        if self.total:
            return MAX_HORIZON
        if self.infinite:
            return round(1 / (1 - self.gamma))
        assert self.horizon is not None
        return self.horizon


def backups_to_converge(gamma: float) -> int:
    """Enough Bellman backups to shrink the highest value to the rounding error of one reward."""
    return math.ceil((36 - math.log1p(-gamma)) / (1 - gamma))


@dataclass(frozen=True)
class Declarations:
    """What the user asserts about the environment. `Agent` describes each field.

    The fields accept whatever forms `Agent` does, and are validated and normalised here.
    """

    reward_range: Range | None = None
    value_range: Range | None = None
    delta: float = 0.05
    return_range: Range | None = None
    deterministic_steps: bool = False
    min_probability: float | None = None
    cost_range: Range | None = None

    def __post_init__(self) -> None:
        for name, clean in _CLEANERS.items():
            object.__setattr__(self, name, clean(getattr(self, name), name))

    @property
    def can_certify(self) -> bool:
        return bool(self.reward_range or self.return_range or self.cost_range)


def _as_probability(value: Any, name: str) -> float | None:
    if value is None:
        return None
    with contextlib.suppress(ValueError, ZeroDivisionError):
        value = Fraction(value) if isinstance(value, str) else value  # As in "1/300".
    if not 0 < (probability := as_number(value, name)) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, such as 0.01, not {value}.")
    return probability


_CLEANERS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("reward_range", "cost_range"), as_range),
    **dict.fromkeys(("value_range", "return_range"), partial(as_range, open_ended=True)),
    "delta": as_fraction,
    "deterministic_steps": as_flag,
    "min_probability": _as_probability,
}


class NeverEndsError(ValueError):
    """The total reward until the end is no sensible objective for this task."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} So the total reward until the end is no objective to learn. Pass a "
            "discount, such as gamma=0.99 (--gamma), or horizon=N (--horizon N). For the long-run "
            "reward per step, use a learner for endless tasks: ebf or ucrl2."
        )


def with_cost_limit(objective: Objective, declared: Declarations, cost_limit: Any) -> Objective:
    if declared.cost_range and cost_limit is None:
        raise ValueError(
            "cost_range serves only a cost_limit (--cost-limit). Give both, or neither."
        )
    return replace(objective, cost_limit=cost_limit)
