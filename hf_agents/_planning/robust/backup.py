"""The optimistic Bellman backup: the highest mean of r + γ·V(s') in each pair's confidence set.

Results are kept as advantages, Q(s, a) - V(s). That keeps their precision when one step changes the
values very little, as in a model made mostly of self-loops.
"""

import numpy as np

from hf_agents._core.compiled import inner_kernel
from hf_agents._planning.robust.ball_backup import widen_by_balls
from hf_agents._planning.robust.bonus_backup import add_bonuses, fill_boxes
from hf_agents._planning.robust.sets import BONUS, BOX, KL_BALL
from hf_agents._planning.robust.workspace import Backups


@inner_kernel
def back_up(
    work: Backups,
    values: np.ndarray,
    top: float,
    discount: float,
    first: int,
    last: int,
    keep_best_case: bool,
) -> None:
    """Fill `work.advantages[first:last]`, and if `keep_best_case` also `work.best_case`.

    `top` is the highest Bellman target that an unseen outcome can have, and so also the Q-value of
    an untried pair.
    """
    sets, begin, end, undiscounted = work.sets, np.uint64(first), np.uint64(last), values
    if discount < 1:
        values = work.discounted
        for s in range(len(values)):
            values[s] = discount * undiscounted[s]
    for pair in range(begin, end):
        if work.needed[pair]:
            at, stop = np.uint64(sets.offsets[pair]), sets.offsets[pair + np.uint64(1)]
            here = values[work.owners[pair]]
            mean = work.mean_rewards[pair] if at < stop else top - here
            while at < stop:  # A `for` would be unrolled, which is slower on rows this short.
                mean += sets.probabilities[at] * (values[sets.successors[at]] - here)
                at += np.uint64(1)
            work.advantages[pair] = mean
    if sets.kind == KL_BALL:
        widen_by_balls(work, values, top, begin, end, keep_best_case)
    elif sets.kind == BONUS:
        add_bonuses(work, values, top, begin, end, keep_best_case)
    elif sets.kind == BOX:
        fill_boxes(work, values, begin, end)
    if discount < 1:
        for pair in range(begin, end):
            work.advantages[pair] -= (1 - discount) * undiscounted[work.owners[pair]]
