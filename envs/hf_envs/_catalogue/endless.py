"""The built-in continuing tasks, which never end and are judged by their average reward."""

import numpy as np

from hf_envs._catalogue.mdps import draw_line, river_swim
from hf_envs._inputs import as_count, as_fraction, as_number
from hf_envs._models import TabularMDP, from_table
from hf_envs._outcomes import Outcomes
from hf_envs._table import require_size


def endless_river_swim(size: int = 6) -> TabularMDP:
    return river_swim(size, None)


def queue(size: int = 6, arrival: float = 0.5, service: float = 0.4) -> TabularMDP:
    """Admission control. The state is the number of jobs waiting, up to `size` - 1.

    In each step one job arrives, or one is served, or nothing happens. Action 1 admits an arrival,
    which earns 1/2 if there is room. A step also earns up to 1/2 for the share of the queue that
    is empty, so it pays to admit only while the queue is short.
    """
    size = as_count(size, "size", 2)
    arrival, service = as_fraction(arrival, "arrival"), as_fraction(service, "service")
    if arrival + service > 1:
        raise ValueError(
            "arrival and service are chances within one step. Make their sum at most 1."
        )
    require_size(6 * size)
    pairs = np.arange(2 * size)
    jobs, admit = np.divmod(pairs, 2)
    admitted, comfort = admit * (jobs < size - 1), (1 - jobs / (size - 1)) / 2
    outcomes = (
        Outcomes.of(pairs, arrival, jobs + admitted, comfort + admitted / 2)
        .joined(Outcomes.of(pairs, service, np.maximum(jobs - 1, 0), comfort))
        .joined(Outcomes.of(pairs, max(1 - arrival - service, 0), jobs, comfort))
    )
    return from_table(
        TabularMDP,
        outcomes,
        size,
        (2,),
        None,
        reward_range=(0, 1),
        draw=lambda jobs: f"[{'#' * jobs:{size - 1}}]",
    )


def remote_corner(diameter: float = 10) -> TabularMDP:
    """Three states with the given diameter, and a bias whose span is 2/3 whatever that is.

    Action 0 walks to state 1, and there pays 1 with probability 2/3. Action 1 walks back to state 0,
    and there reaches the worthless state 2 once in `diameter` - 1 tries. State 2 leads to state 1.
    """
    tries = as_number(diameter, "diameter") - 1
    if tries < 1:
        raise ValueError(f"diameter must be at least 2, not {diameter!r}.")
    table = [
        (0, 1, 1, 0),
        (1, 1 / tries, 2, 0),
        (1, 1 - 1 / tries, 0, 0),
        (2, 2 / 3, 1, 1),
        (2, 1 / 3, 1, 0),
        (3, 1, 0, 0),
        (4, 1, 1, 0),
        (5, 1, 1, 0),
    ]
    outcomes = Outcomes.of(*zip(*table, strict=True))
    return from_table(TabularMDP, outcomes, 3, (2,), None, draw=lambda state: draw_line(3, state))
