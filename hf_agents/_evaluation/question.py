"""What a user asks of an interval, and the loop that plays until that is answered."""

import math
import warnings
from typing import NamedTuple, Protocol

from hf_agents._bounds.certificate import Certificate
from hf_agents._core.terms import NeverEndsError
from hf_agents._training.budget import unattainable
from hf_agents._training.schedule import until_next_check


class Question(NamedTuple):
    """Play stops once the interval is no wider than `epsilon`, or leaves out `threshold`."""

    epsilon: float | None
    threshold: float | None

    def is_answered(self, found: Certificate) -> bool:
        decided = self.threshold is not None and not found.lower <= self.threshold <= found.upper
        return decided or found.gap <= (self.epsilon or -1)


class Play(Protocol):
    round: int  # The number of episodes that are best played at once.

    def play(self, episodes: int) -> None: ...

    def certificate(self) -> Certificate:
        """The bounds so far."""

    def result(self) -> Certificate:
        """The bounds, with an estimate and after every check."""

    def needs_more(self) -> bool:
        """Whether to play on even once the question is answered."""
        return False

    def obstacle(self, epsilon: float) -> str | None:
        """Why no number of episodes would close the gap to `epsilon`."""


def answer(question: Question, play: Play, most_episodes: int | None) -> Certificate:
    played, most = 0, math.inf if most_episodes is None else most_episodes
    found = play.certificate()  # It raises now if a declaration is missing.
    while played < most:
        if played and question != (None, None):
            found = play.certificate()
        if (answered := question.is_answered(found)) and not play.needs_more():
            break
        if most_episodes is None and (reason := play.obstacle(question.epsilon or 0)):
            raise unattainable(reason)
        more = until_next_check(played, found.gap, None if answered else question.epsilon)
        if question.threshold is not None:
            more = min(more, 1 + played // 16)
        more = int(min(math.ceil(more / play.round) * play.round, most - played))
        try:
            play.play(more)
        except NeverEndsError as error:
            if most_episodes is None and not question.is_answered(play.certificate()):
                raise
            warnings.warn(f"{error.args[0]} So play was stopped.", stacklevel=3)
            break
        played += more
    return play.result()
