"""The order of the stages in Li & Yang's Algorithms 1, 7, 8 and 9, and each candidate's score."""

from collections.abc import Iterator
from typing import NamedTuple

from hf_agents._learners.paper.constants import Constants


class Step(NamedTuple):
    """One stage of the program."""

    name: str  # "explore", "learn" or "evaluate".
    candidate: int
    delta: float
    # In Algorithm 9, the side that learns a best response to the candidate.
    side: int | None = None
    reply: int = 0


def mdp_full(constants: Constants, delta: float) -> Iterator[Step]:
    """Algorithm 1: learn T candidates on fresh data, and score each by Algorithm 7."""
    for candidate in range(constants.repeats):
        yield from _candidate(constants, delta / (2 * constants.repeats), Step("", candidate, 0))


def mg_full(constants: Constants, delta: float) -> Iterator[Step]:
    """Algorithm 8: learn T pairs of strategies, and score each by Algorithm 9.

    That runs Algorithm 1 for each side, against the other's strategy.
    """
    replies = constants.reply_repeats
    for candidate in range(constants.repeats):
        yield from learning(Step("", candidate, 0))
        for side in (0, 1):
            for reply in range(replies):
                share = delta / (4 * constants.repeats) / (2 * replies)
                yield from _candidate(constants, share, Step("", candidate, 0, side, reply))


def learning(place: Step) -> Iterator[Step]:
    yield place._replace(name="explore", delta=1 / 4)
    yield place._replace(name="learn", delta=1.0)


def _candidate(constants: Constants, delta: float, place: Step) -> Iterator[Step]:
    yield from learning(place)
    repeats = constants.evaluation_repeats
    for _ in range(repeats):  # Algorithm 7.
        yield place._replace(name="explore", delta=delta / (2 * repeats))
        yield place._replace(name="evaluate", delta=4 * delta / repeats)


def candidate_score(evaluations: list[tuple[Step, float]]) -> float:
    """In an MDP, the least upper bound on its value. In a game, minus its estimated duality gap."""
    least: dict[tuple[int | None, int], float] = {}
    for step, bound in evaluations:
        least[step.side, step.reply] = min(bound, least.get((step.side, step.reply), bound))
    if (None, 0) in least:
        return least[None, 0]
    return -sum(max(v for (side, _), v in least.items() if side == replier) for replier in (0, 1))
