"""How long model-based learners follow a plan, how far ahead they explore, and what they hope for."""

import math

import numpy as np

from hf_agents._core.counts import START
from hf_agents._core.layout import END
from hf_agents._core.learner import Moment, Plan
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._planning.limits import Limits, working_limits

_SHORT = 1000  # An episode of up to this many steps is always played in full.


def patience(task: Task, now: Moment) -> int:
    """The steps that a plan must last so that planning does not dwarf playing.

    It is next to nothing below a few thousand pairs.
    """
    pairs = task._index.layout.num_pairs
    return int(max((pairs / 1200) ** 2, now.timesteps * min(pairs / 200_000, 0.1)))


def until_grown(
    task: Task, joint: Strategy, now: Moment, cutoff: int | None = None, episodes: int | None = None
) -> Plan:
    """Follow `joint`, even mid-episode, until the pair about to be played has doubled its count.

    Small tasks, where plans are cheap, replan at as little as a quarter more while counts are low.
    """
    counts = task._counts.visits
    eagerness = np.clip(200 / len(counts), 1, 4) if now.epsilon is None else 1
    visits = np.maximum(np.where(counts < 500, counts / eagerness, counts), 1).astype(np.int64)
    if task._steps > _SHORT and len(waits := _waits(task)):
        visits = np.maximum(visits, int(np.median(waits)))  # Sooner, it has probably only idled.
    policy = task._policy(joint)
    return Plan(policy, visits, episodes=episodes, patience=patience(task, now), cutoff=cutoff)


def exploring_horizon(task: Task, now: Moment) -> int:
    """The horizon, or less if a whole episode would mostly repeat what is known.

    Under a time limit of a million steps, an optimist walks any safe loop to the end, in case it
    hides a one-in-a-million exit. So explore for a number of moves that grows with experience.
    Moves are longer where some pair idles for long.
    """
    if task._steps <= _SHORT or len(waits := _waits(task)) == 0:
        return task._steps
    moves = 100 + 10 * task.num_states + 5 * math.sqrt(now.episodes)
    return min(task._steps, int(moves * max(1, waits.max() / 3)))


def _waits(task: Task) -> np.ndarray:
    """The mean steps until the state changes or a reward comes, for the pairs where either has."""
    entries = task._counts.entries[task._counts.entries["pair"] != START]
    owners = task._index.layout.owners()[entries["pair"]]
    moving = entries[(entries["successor"] != owners) | (entries["cell"] != 0)]
    moves = np.bincount(moving["pair"], moving["count"], len(task._counts.visits))
    return task._counts.visits[moves > 0] / moves[moves > 0]


def hopeful_limits(task: Task, side: int, episodes: int) -> Limits:
    """What an explorer that owes no proof takes an unseen outcome to be worth.

    No more than the best value. And while rewards have come only with the end of an episode, about
    one reward, though that hope grows so that nothing stays hidden for ever.
    """
    limits, entries = working_limits(task, side), task._counts.entries
    hope = limits.value
    if not ((entries["cell"] != 0) & (entries["successor"] != END)).any():
        hope = min(hope, max(limits.reward, 0) * (1 + episodes / 300))
    return limits._replace(unseen=hope)
