"""What the user declares of an environment, which every certificate assumes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

from hf_agents._core.objectives import Objective
from hf_envs._inputs import Range, as_flag, as_fraction, as_number, as_range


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

    @property
    def has_few_outcomes(self) -> bool:
        """Whether enough samples can show that a pair has no outcome that is still unseen."""
        return bool(self.deterministic_steps or self.min_probability)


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


def with_cost_limit(objective: Objective, declared: Declarations, cost_limit: Any) -> Objective:
    if declared.cost_range and cost_limit is None:
        raise ValueError(
            "cost_range serves only a cost_limit (--cost-limit). Give both, or neither."
        )
    return replace(objective, cost_limit=cost_limit)
