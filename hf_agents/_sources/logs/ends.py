"""Finds the ends of a log that has no flag, and checks a flag that may also mark cuts."""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Marks, continuing
from hf_agents._sources.logs.rows import UNKNOWN, Rows

_SUSPICIOUS = 14  # Ends that coincide with a chance of exp(-14), about one in a million.
_RARELY, _SEVERAL = 0.05, 5


def with_inferred_ends(rows: Rows, marks: Marks) -> tuple[Rows, Marks]:
    """Take a state that is never left for an end, if it is entered often or play always restarts.

    A cut may come anywhere, so an entry at a cut shows nothing. Where cuts are common and follow no
    time limit, nor does a restart.
    """
    size = len(rows.state_labels) - UNKNOWN  # The last entries serve UNKNOWN and END.
    never_left = np.zeros(size, bool)
    never_left[np.setdiff1d(rows.successors[rows.successors >= 0], rows.states)] = True
    if not never_left.any():
        return rows, marks
    states, successors = rows.states[rows.codes], rows.successors[rows.codes]
    chained = successors[:-1] == states[1:]
    chained |= (successors[:-1] == UNKNOWN) & (marks.episodes is not None)
    lasts = np.flatnonzero(~(continuing(rows, marks) & chained))
    cuts = ~never_left[successors[lasts]]
    lengths = np.diff(lasts, prepend=-1)
    explained = marks.cut[rows.codes[lasts]] | _at_time_limit(lengths, cuts, states, marks)
    strays = np.count_nonzero(cuts & ~explained)
    if strays and marks.episodes is not None:
        # They may be ends that an action brings, unless they are few and their pairs often go on.
        pairs = rows.pairs[rows.codes]
        stopped = np.bincount(pairs[lasts[cuts & ~explained]], minlength=pairs.max() + 1)
        if strays > _RARELY * len(lasts) or (stopped > _RARELY * np.bincount(pairs)).any():
            return rows, marks

    lasts = lasts[~(cuts | explained)]
    entered, following = successors[lasts], states[lasts + 1]
    entries = np.bincount(entered, minlength=size)
    # In a sample of rows, any state is entered k times and never left with a chance of up to 2^-k.
    terminal = entries >= np.log2(never_left.sum() / _RARELY)
    if strays <= _RARELY * entries[~terminal].sum():
        starts = np.bincount(following, minlength=size) > 1
        starts[rows.successors] = False
        starts[[states[0], *np.unique(following[terminal[entered]])]] = True
        afresh = starts[following] | (marks.episodes is not None)
        terminal |= (entries > 0) & (np.bincount(entered[~afresh], minlength=size) == 0)
    ended = terminal[rows.successors]
    labels = tuple(rows.state_labels[state] for state in np.flatnonzero(terminal))
    rows = replace(rows, successors=np.where(ended, END, rows.successors), terminal_states=labels)
    return rows, replace(marks, stops=marks.stops | ended)


def _at_time_limit(
    lengths: np.ndarray, cuts: np.ndarray, states: np.ndarray, marks: Marks
) -> np.ndarray:
    """Flag the runs of rows that stop at a time limit, if the `cuts` or the `lengths` show one.

    With no column of episodes, a cut at a start does not show, so runs may be multiples of the limit.
    """
    if len(lengths) > 1 and not (lengths % (period := lengths.min())).any():
        # Real ends would come at various steps, unless each state has a step of its own.
        steps, own_step = np.arange(len(states)) % period, np.zeros(states.max() + 1, int)
        own_step[states] = steps
        if (own_step[states] != steps).any():
            return np.ones(len(lengths), bool)
    limit = np.bincount(lengths[cuts], minlength=2)[1:].argmax() + 1
    at_limit = lengths % limit == 0
    shown, longer = np.count_nonzero(at_limit & cuts), np.count_nonzero(lengths > limit)
    if marks.episodes is not None:
        return at_limit & (shown > 0 and not longer)
    explains_cuts = shown > 0.9 * cuts.sum() and (shown > longer or shown > _SEVERAL)
    return at_limit & (limit > 1 and explains_cuts)


def require_no_time_limit(rows: Rows, marks: Marks) -> None:
    """`done` has long stood for a cut as well. That shows as ends which pile up at one step."""
    if "done" not in marks.roles or marks.roles.keys() & {"terminated", "truncated"}:
        return
    if rows.edges is not None:
        steps = rows.steps
    elif counter := marks.counter:
        steps = counter.times - counter.start
    else:
        return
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
