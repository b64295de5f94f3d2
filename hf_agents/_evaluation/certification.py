"""The loop of `certify` in an environment, which plays until the bounds say enough."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import NamedTuple

from hf_agents._bounds.certificate import Certificate
from hf_agents._core.objectives import NeverEndsError
from hf_agents._training.budget import gap_cannot_close
from hf_agents._training.schedule import until_next_check


class StoppingRule(NamedTuple):
    """Play stops once the interval is no wider than `epsilon`, or leaves out `threshold`."""

    epsilon: float | None = None
    threshold: float | None = None

    def is_met_by(self, found: Certificate) -> bool:
        decided = self.threshold is not None and not found.lower <= self.threshold <= found.upper
        return decided or (self.epsilon is not None and found.gap <= self.epsilon)


class Certification(ABC):
    """The evidence on a given policy's value, which grows as episodes are played."""

    batch_size = 1  # The number of episodes that are best played at once.

    @abstractmethod
    def play(self, episodes: int) -> None: ...

    @abstractmethod
    def certificate(self) -> Certificate:
        """The bounds so far."""

    @abstractmethod
    def result(self) -> Certificate:
        """The bounds, with an estimate and after every check."""

    @abstractmethod
    def obstacle(self, epsilon: float) -> str | None:
        """Why no number of episodes would close the gap to `epsilon`."""

    def needs_more(self) -> bool:
        """Whether to play on even once the stopping rule is met."""
        return False


def play_until(
    rule: StoppingRule, certification: Certification, most_episodes: int | None
) -> Certificate:
    played, most = 0, math.inf if most_episodes is None else most_episodes
    found = certification.certificate()  # It raises now if a declaration is missing.
    while played < most:
        if played and rule != StoppingRule():
            found = certification.certificate()
        if (is_met := rule.is_met_by(found)) and not certification.needs_more():
            break
        if most_episodes is None and (reason := certification.obstacle(rule.epsilon or 0)):
            raise gap_cannot_close(reason)
        more = until_next_check(played, found.gap, None if is_met else rule.epsilon)
        if rule.threshold is not None:
            more = min(more, 1 + played // 16)
        size = certification.batch_size
        more = int(min(math.ceil(more / size) * size, most - played))
        try:
            certification.play(more)
        except NeverEndsError as error:
            if most_episodes is None and not rule.is_met_by(certification.certificate()):
                raise
            warnings.warn(f"{error.args[0]} So play was stopped.", stacklevel=3)
            break
        played += more
    return certification.result()


def no_bounds() -> ValueError:
    return ValueError(
        "certify needs bounds. Declare return_range, or else reward_range. An estimate needs neither."
    )
