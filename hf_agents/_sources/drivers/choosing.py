"""Chooses the next pair to play in an environment that is driven through its own `step`."""

from bisect import bisect_right
from collections.abc import Callable

from hf_agents._data.states import StateIndex
from hf_agents._sources.drivers.assignment import NO_PAIR, UNLIMITED, Assignment, draw, substitute


def chooser(
    assignment: Assignment, index: StateIndex, uniform: Callable[[], float], must_play: bool = False
) -> Callable[[int, int, int], int]:
    """Return `choose(state, step, played)`, which picks a pair and counts a visit to it.

    `played` is the number of steps taken under the plan. Once the plan is exhausted the function
    returns NO_PAIR, unless the caller `must_play` something. It runs at every step, hence the
    closure and the memoryviews.
    """
    layout, strategy, planned = index.layout, assignment.strategy, assignment.planned_states
    first_pair, later_runs = layout.first_pair, strategy.starts[1:].tolist()
    choices, mixtures = strategy.choices.ravel().data, strategy.mixtures.data
    tried, limits = assignment.tried.data, assignment.limits.data

    def choose(state: int, step: int, played: int) -> int:
        nonlocal tried, limits
        pair = first = first_pair[state]
        if state < planned:
            choice = choices[bisect_right(later_runs, step) * planned + state]
            if choice < 0:
                choice = draw(choice, mixtures, first_pair[state + 1] - first, uniform())
            pair += choice
        else:
            index.require_room()
            assignment.cover(layout.num_pairs)
            tried, limits = assignment.tried.data, assignment.limits.data
            if assignment.preference is not None:
                actions = layout.joint_actions[first : first_pair[state + 1]]
                pair += int(assignment.preference[actions].argmax())
        if tried[pair] >= limits[pair]:
            options = tried, first, first_pair[state + 1] - first
            other = substitute(*options, assignment.patience, played, uniform())
            if other != NO_PAIR:
                pair = other
            else:
                assignment.exhausted = True
                if not must_play:
                    return NO_PAIR
                if state >= planned:
                    pair = substitute(*options, UNLIMITED, 0, uniform())
        tried[pair] += 1
        return pair

    return choose
