"""When to restart an episode that has no horizon. No bound's validity depends on the choice."""

import math

from hf_agents._core.terms import Objective
from hf_envs._inputs import MAX_HORIZON


def restart_after(objective: Objective, episodes: int, timesteps: int, longest: int) -> int:
    """The steps after which an episode is cut, given the play so far.

    `longest` is the length of the longest episode that has terminated, or 0 if none has. Under a
    discount, the lost tail shrinks like 1/√episodes. For a total, the limit grows by an eighth until
    an episode has terminated, and from then on stays well above what episodes have needed.
    """
    if not objective.infinite:
        return objective.steps
    if not objective.total:
        spans = 3 + math.log1p(episodes) / 2
        if objective.constrained:  # A lost tail counts as the highest total at every step.
            spans += 3 - math.log1p(-objective.gamma)
        return math.ceil(spans / (1 - objective.gamma))
    return min(1001 + 10 * math.isqrt(episodes) + (4 * longest or timesteps // 8), MAX_HORIZON)
