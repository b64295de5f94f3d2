"""One robust Bellman backup of every pair, for loops in Python that need the Q-values themselves."""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import Arena
from hf_agents._core.references import by_reference
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.workspace import Backups, backups_of


class QBackup:
    """Upper bounds on the mean of `sign` × reward + discount × V(s'), in any model of the sets."""

    def __init__(self, sets: ConfidenceSets, arena: Arena, sign: int, discount: float) -> None:
        self._owners, self._discount = arena.joint.owners(), discount
        self._work = backups_of(sets, np.append(self._owners, arena.joint.num_states), sign)

    def of_pairs(self, values: np.ndarray, top: float) -> np.ndarray:
        """`top` is the highest Bellman target of an outcome that was never seen."""
        pairs = len(self._owners)
        _back_up(self._work, np.append(values, [0.0, 0.0]), float(top), self._discount, 0, pairs)
        return self._work.advantages[:-1] + values[self._owners]

    def of_start(self, values: np.ndarray, top: float) -> float:
        pairs = len(self._owners)
        _back_up(self._work, np.append(values, [0.0, 0.0]), float(top), 1.0, pairs, pairs + 1)
        return float(self._work.advantages[-1])


@kernel
def _back_up(
    work: Backups, values: np.ndarray, top: float, discount: float, first: int, last: int
) -> None:
    back_up(by_reference(work), values, top, discount, first, last, False)
