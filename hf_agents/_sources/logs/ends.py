"""Checks a log's flags of termination against its rows."""

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Marks
from hf_agents._sources.logs.rows import Rows

_SUSPICIOUS = 14  # Ends that coincide with a chance of exp(-14), about one in a million.
_OFTEN = 5  # Where ends are flagged, a rare state may be the last of a few cut episodes by chance.


def check_ends(rows: Rows, marks: Marks) -> None:
    if "done" in marks.roles and marks.roles.keys().isdisjoint({"terminated", "truncated"}):
        if rows.edges is not None:
            _require_no_time_limit(rows, marks, rows.steps)
        elif (counter := marks.counter) and counter.start is not None:
            _require_no_time_limit(rows, marks, marks.times(counter) - counter.start)
    _doubt_dead_ends(rows, marks)


def _require_no_time_limit(rows: Rows, marks: Marks, steps: np.ndarray) -> None:
    """`done` has long stood for a cut as well. That shows as ends which pile up at one step."""
    pairs, latest = rows.pairs, np.flatnonzero(steps == steps.max())
    earlier = np.bincount(rows.codes, minlength=len(pairs))
    earlier -= np.bincount(rows.codes[latest], minlength=len(pairs))
    ends, samples = (np.bincount(pairs, earlier * flags) for flags in (rows.successors == END, 1))
    latest = latest[rows.successors[rows.codes[latest]] == END]
    surprise = -np.log((ends + 1) / (samples + 1))[pairs[rows.codes[latest]]].sum()
    if surprise > _SUSPICIOUS + np.log(len(rows.codes)):
        name = marks.roles["done"][0]
        marks.refuse(
            latest[0],
            f"{name} may be an end or a cut. {len(latest):,} episodes are done after exactly "
            f"{steps.max() + 1:,.0f} steps, as at a time limit. Mark cuts in a column truncated. If "
            f"they are all ends, pass {cure({'terminated': name})}.",
        )


def _doubt_dead_ends(rows: Rows, marks: Marks) -> None:
    """A state that is entered and never left may be terminal. As it is, it counts at its worst."""
    onward, size = rows.successors >= 0, len(rows.state_labels)
    samples = np.bincount(rows.codes, minlength=len(onward))
    left = np.bincount(np.maximum(rows.states, 0), samples, size) > 0
    samples[rows.codes[-1]] -= 1  # The log has to stop somewhere.
    entries = np.bincount(rows.successors[onward], samples[onward], size) * ~left
    least = _OFTEN if marks.tells_ends or marks.last_ends is not None else 1
    if len(dead := np.flatnonzero(entries >= least)):
        named = [rows.state_labels[s] for s in dead[np.argsort(-entries[dead], kind="stable")[:5]]]
        more = f" and {len(dead) - 5:,} more" if len(dead) > 5 else ""
        marks.table.doubts.append(
            f"The states {named!r:.300}{more} are entered and never left, so the policy expects the "
            "worst of them. If episodes end there, flag the rows that enter them in a column "
            "terminated."
        )
