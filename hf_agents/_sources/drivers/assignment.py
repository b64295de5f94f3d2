"""A plan that is being played, and the rules by which every driver picks a pair under it."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_agents._core.compiled import inner_kernel, padded
from hf_agents._data.problem import Problem
from hf_agents._data.states import StateIndex
from hf_agents._learners.learner import Plan
from hf_agents._policies.fallback import generalises
from hf_agents._policies.policy import Policy, policy_table

UNLIMITED = 2**62
NO_PAIR = -1
NEVER = -1  # The `Plan.patience` of a plan that allows no substitutes.


class Assignment:
    """A `Plan` in progress: its policy as arrays, and what is left of its limits.

    Drivers update it as they play. It is `exhausted` once play meets a pair that has used up its
    visits and has no substitute.
    """

    def __init__(
        self, plan: Plan, problem: Problem, epsilon: float | None = None, frozen: bool = False
    ) -> None:
        """A `frozen` plan does not end in a newly discovered state, but plays its policy's fallback.

        Any other plan plays a fallback only if that generalises, and then once in each such state.
        """
        self._epsilon, self.frozen = epsilon, frozen
        if not isinstance(plan, Plan) or not isinstance(plan.policy, Policy):
            raise TypeError(f"A learner's plan() must return Plan(Policy(...)) or None: {plan!r}.")
        table = policy_table(plan.policy)
        if table.num_actions != problem.num_actions:
            raise ValueError(
                f"The plan's policy has {table.num_actions} actions, but the task has "
                f"{problem.num_actions}. Give it task.num_actions columns."
            )
        self.strategy = table.on(problem.arena.joint, vectors=problem.index.vectors)
        falls_back = frozen or problem.index.is_continuous or generalises(table.fallback)
        self.fallback: Any = table.fallback if falls_back else None
        self._visits_if_new = UNLIMITED if frozen else int(falls_back)
        self.planned_states = problem.num_states
        self.tried = problem.counts.visits.copy()
        allowed = np.asarray(UNLIMITED if plan.visits is None else plan.visits, np.int64)
        if allowed.ndim and allowed.shape != self.tried.shape:
            raise ValueError("Plan.visits must be one number, or be shaped like task.visits.")
        self.limits = self.tried + allowed
        self.steps_left = UNLIMITED if plan.steps is None else int(plan.steps)
        self.episodes_left = UNLIMITED if plan.episodes is None else int(plan.episodes)
        self.patience = NEVER if plan.patience is None else int(plan.patience)
        self._cutoff = int(plan.cutoff or UNLIMITED)
        self.last_step = min(problem.episode_steps or UNLIMITED, self._cutoff)
        # If the plan cuts episodes short, their returns say nothing of the policy's value.
        self.full_episodes = self.last_step == problem.horizon or problem.objective.is_infinite
        self.ordered = plan.ordered
        self.played = 0
        self.exhausted = False

    @property
    def finished(self) -> bool:
        return self.exhausted or self.steps_left <= 0 or self.episodes_left <= 0

    def serves(self, epsilon: float | None) -> bool:
        """Whether a later call to `learn`, with this epsilon, may go on with the plan."""
        return not self.frozen and epsilon == self._epsilon

    def allow(self, episode_steps: int) -> None:
        """Let episodes run for longer, unless the plan cuts them sooner."""
        self.last_step = max(self.last_step, min(episode_steps, self._cutoff))

    def cover(self, num_pairs: int) -> None:
        """Make room for pairs discovered since the plan."""
        if num_pairs > len(self.tried):
            self.tried = padded(self.tried, 2 * num_pairs)
            self.limits = padded(self.limits, 2 * num_pairs, self._visits_if_new)

    def advance(self, steps: int, episodes: int) -> None:
        self.played += steps
        self.steps_left -= steps
        self.episodes_left -= episodes


@inner_kernel
def draw(choice: int, mixtures: Any, width: int, uniform: float) -> int:
    """Sample a position among a state's legal actions, from its entry in `Strategy.choices`."""
    if choice >= 0:
        return choice
    position = 0
    for candidate in range(width):
        if mixtures[~choice + candidate] > 0:
            position = candidate
            uniform -= mixtures[~choice + candidate]
            if uniform < 0:
                break
    return position


@inner_kernel
def substitute(
    tried: Any, first: int, width: int, patience: int, played: int, uniform: float
) -> int:
    """The pair to play in place of one that has used up its visits, or NO_PAIR. See `Plan.patience`."""
    if patience == NEVER:
        return NO_PAIR
    offset = int(uniform * width)  # Breaks ties.
    least = first + offset
    for position in range(width):
        pair = first + (offset + position) % width
        if tried[pair] < tried[least]:
            least = pair
    return least if played < patience or tried[least] == 0 else NO_PAIR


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
            if (merits := assignment.fallback) is not None:
                if generalises(merits):
                    merits = merits.preferences(index.vectors()[state, None])[0]
                actions = layout.joint_actions[first : first_pair[state + 1]]
                pair += int(merits[actions].argmax())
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
