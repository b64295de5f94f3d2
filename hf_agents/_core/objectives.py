"""The four objectives: a finite horizon, a discounted sum, the total reward and the average reward."""

import math
from dataclasses import dataclass
from typing import ClassVar

from hf_envs._inputs import MAX_HORIZON, as_number

NEGLIGIBLE_TAIL = 1e-3  # An episode counts as whole once the discount has fallen this far.
_CONSTRAINED_STEPS = 10_000  # A policy under a limit on cost is planned and played step by step.


@dataclass(frozen=True)
class Objective:
    """Which return is maximised. `objective_with` picks the subclass.

    Attributes:
        step_dependent: Whether a state is an observation together with its time step.
        cost_limit: A limit on the expected sum of the costs, discounted like the reward.
        is_game: Whether a second player minimises the return.
    """

    horizon: int | None = None
    gamma: float = 1.0
    step_dependent: bool = False
    cost_limit: float | None = None
    is_game: bool = False

    is_episodic: ClassVar[bool] = True  # Otherwise there are no episodes, and only a gain.
    is_infinite: ClassVar[bool] = False  # True for the discounted sum and for the total.
    is_discounted: ClassVar[bool] = False
    is_total: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.cost_limit is not None:
            object.__setattr__(self, "cost_limit", as_number(self.cost_limit, "cost_limit"))
            self._require_constrainable()
        if self.is_infinite and self.step_dependent:
            raise ValueError(
                "step_dependent=True needs a last step. Pass horizon=N (--horizon N) too."
            )

    def _require_constrainable(self) -> None:
        if self.is_game:
            raise ValueError("A game takes no cost_limit. For one player, use FixedOpponent.")
        if not self.is_episodic or self.steps > _CONSTRAINED_STEPS:
            raise ValueError(
                f"A cost_limit needs a horizon of at most {_CONSTRAINED_STEPS:,} steps, or a gamma of "
                f"at most {1 - 1 / _CONSTRAINED_STEPS}. Pass horizon=N (--horizon N) or gamma (--gamma)."
            )

    @property
    def kind(self) -> str:
        """What `Task.kind` calls it."""
        return "game" if self.is_game else "mdp" if self.is_episodic else "endless"

    @property
    def has_cost_limit(self) -> bool:
        return self.cost_limit is not None

    @property
    def has_stationary_values(self) -> bool:
        """Whether each state has a single value, and not one for each step."""
        return self.is_infinite or self.step_dependent

    @property
    def steps(self) -> int:
        """How many steps matter: the horizon, or what takes its place."""
        return MAX_HORIZON

    @property
    def steps_to_see_return(self) -> int | None:
        """How many steps of an episode show its return, or None if no number does."""
        return None

    def tail_after(self, steps: int) -> float:
        """The discount on the rewards that go unseen if play stops at `episode_limit`."""
        return self.gamma**steps if self.is_infinite else 0.0

    def episode_limit(self, episodes: int, timesteps: int, longest: int) -> int:
        """After how many steps to restart an episode. No bound's validity depends on the answer.

        The arguments describe the play so far. `longest` is the length of the longest episode that
        has terminated, or 0 if none has.
        """
        return self.steps


class FiniteHorizon(Objective):
    """The sum of the first `horizon` rewards, which may be discounted too."""

    horizon: int

    @property
    def steps(self) -> int:
        return self.horizon

    @property
    def steps_to_see_return(self) -> int:
        return self.horizon


class Discounted(Objective):
    """The infinite discounted sum. A truncation resets the environment, but is no end."""

    is_infinite = is_discounted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if backups_to_converge(self.gamma) > 100 * MAX_HORIZON:
            raise ValueError(
                f"gamma={self.gamma!r} is so near 1 that rounding errors blur the bounds. Keep "
                f"1/(1 - gamma) below {MAX_HORIZON:.0e}."
            )

    @property
    def steps(self) -> int:
        return round(1 / (1 - self.gamma))

    @property
    def steps_to_see_return(self) -> int:
        return math.ceil(-math.log(NEGLIGIBLE_TAIL / 2) / (1 - self.gamma))

    def episode_limit(self, episodes: int, timesteps: int, longest: int) -> int:
        """The limit grows so that the tail that is lost shrinks like 1/√episodes."""
        spans = 3 + math.log1p(episodes) / 2
        if self.has_cost_limit:  # A lost tail counts as the highest total cost at every step.
            spans += 3 - math.log1p(-self.gamma)
        return math.ceil(spans / (1 - self.gamma))


class TotalReward(Objective):
    """The sum of the rewards until the episode terminates, with no horizon and no discount."""

    is_infinite = is_total = True

    def episode_limit(self, episodes: int, timesteps: int, longest: int) -> int:
        """The limit grows by an eighth until an episode terminates, and then stays well above that."""
        return min(1001 + 10 * math.isqrt(episodes) + (4 * longest or timesteps // 8), MAX_HORIZON)


class AverageReward(Objective):
    """The long-run reward per step, or gain, of a task that never ends."""

    is_episodic = False


def objective_with(
    horizon: int | None,
    gamma: float = 1.0,
    step_dependent: bool = False,
    cost_limit: float | None = None,
    kind: str = "mdp",
) -> Objective:
    """The objective that these settings describe. `kind` is as in `Task`."""
    settings = horizon, gamma, step_dependent, cost_limit, kind == "game"
    if kind == "endless":
        return AverageReward(*settings)
    if horizon is not None:
        return FiniteHorizon(*settings)
    return Discounted(*settings) if gamma < 1 else TotalReward(*settings)


def backups_to_converge(gamma: float) -> int:
    """Enough Bellman backups to shrink the highest value to the rounding error of one reward."""
    return math.ceil((36 - math.log1p(-gamma)) / (1 - gamma))


class NeverEndsError(ValueError):
    """The total reward until the end is no sensible objective for this task."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} So the total reward until the end is no objective to learn. Pass a "
            "discount, such as gamma=0.99 (--gamma), or horizon=N (--horizon N). For the long-run "
            "reward per step, use a learner for endless tasks: ebf or ucrl2."
        )
