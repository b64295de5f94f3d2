"""The terms of a certificate: what is maximised, and what the user vouches for."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hf_envs._inputs import Range, as_flag, as_fraction, as_number, as_range


@dataclass(frozen=True)
class Objective:
    kind: str  # "mdp", "game" or "endless".
    horizon: int | None
    gamma: float = 1.0
    step_dependent: bool = False

    @property
    def infinite(self) -> bool:
        """Whether it is a discounted sum that no horizon cuts short."""
        return self.horizon is None and self.gamma < 1


@dataclass(frozen=True)
class Declarations:
    """As `Agent` describes them. They may be given as users write them."""

    reward_range: Range | None = None
    value_range: Range | None = None
    delta: float = 0.05
    return_range: Range | None = None
    deterministic_steps: bool = False
    min_probability: float | None = None

    def __post_init__(self) -> None:
        for name, clean in _CLEANERS.items():
            object.__setattr__(self, name, clean(getattr(self, name), name))


def _as_chance(value: Any, name: str) -> float | None:
    if value is None:
        return None
    with contextlib.suppress(ValueError, ZeroDivisionError):
        value = Fraction(value) if isinstance(value, str) else value  # As in "1/300".
    if not 0 < (chance := as_number(value, name)) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, such as 0.01, not {value}.")
    return chance


_CLEANERS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("reward_range", "value_range", "return_range"), as_range),
    "delta": as_fraction,
    "deterministic_steps": as_flag,
    "min_probability": _as_chance,
}
