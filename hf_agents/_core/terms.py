"""The terms of a certificate: what is maximised, and what the user vouches for."""

from dataclasses import dataclass

from hf_envs._inputs import Range, as_fraction, as_range


@dataclass(frozen=True)
class Objective:
    kind: str  # "mdp", "game" or "endless".
    horizon: int | None


@dataclass(frozen=True)
class Declarations:
    """As `Agent` describes them. They may be given as users write them."""

    reward_range: Range | None = None
    value_range: Range | None = None
    delta: float = 0.05

    def __post_init__(self) -> None:
        for name in ("reward_range", "value_range"):
            object.__setattr__(self, name, as_range(getattr(self, name), name))
        object.__setattr__(self, "delta", as_fraction(self.delta, "delta"))
