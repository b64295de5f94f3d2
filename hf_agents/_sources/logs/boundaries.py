"""Infers what a log leaves unsaid about the boundaries of its episodes.

A log with no flag has terminal states to be found. A flag `done` may also mark a time limit. And a
log of a vector environment may hold rows that only reset it. docs/logs.md gives the rules.
"""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.rows import UNKNOWN, Draft, Rows

_SUSPICIOUS = 14  # What has a chance below exp(-14), about one in a million, is no accident.
_RARELY, _MOSTLY = 0.05, 0.9  # Shares of the cases.
_SEVERAL, _MANY = 5, 50  # Numbers of cases.

_MOST_ENVIRONMENTS = 1024
_ENDS_FOR_STRIDE = 100  # The episodes from which the number of environments is judged.
_MAY_BE_RESET = "this row, and the like after each end, may only reset a vector environment."
_IF_REAL = f"If they are real steps, pass {cure({'autoreset': False})}."


def with_terminal_states(rows: Draft) -> Draft:
    """Take a state that is never left for terminal, if it is entered often or play then restarts.

    The evidence is the *runs* of rows that lead to each other. A run that stops in any other state
    was cut. A cut may come anywhere, so a run that a flag or a time limit cuts shows nothing. Where
    unexplained cuts are common, nor does a restart.
    """
    size = len(rows.state_labels) - UNKNOWN  # The last entries serve UNKNOWN and END.
    never_left = np.zeros(size, bool)
    never_left[np.setdiff1d(rows.successors[rows.successors >= 0], rows.states)] = True
    if not never_left.any():
        return rows
    has_episodes = rows.episodes is not None
    states, successors = rows.states[rows.codes], rows.successors[rows.codes]
    chained = successors[:-1] == states[1:]
    if has_episodes:
        chained |= successors[:-1] == UNKNOWN
    lasts = np.flatnonzero(~(rows.continuing() & chained))
    cuts, lengths = ~never_left[successors[lasts]], np.diff(lasts, prepend=-1)
    explained = rows.truncated[rows.codes[lasts]]
    explained |= _at_time_limit(lengths, cuts, states, has_episodes)
    unexplained = lasts[cuts & ~explained]
    if has_episodes and _may_be_terminations(rows, unexplained, len(lasts)):
        return rows

    lasts = lasts[~(cuts | explained)]
    entered, following = successors[lasts], states[lasts + 1]
    entries = np.bincount(entered, minlength=size)
    # In a sample of rows, any state is entered k times and never left with a chance of up to 2^-k.
    terminal = entries >= np.log2(never_left.sum() / _RARELY)
    if len(unexplained) <= _RARELY * entries[~terminal].sum():
        starts = np.bincount(following, minlength=size) > 1
        starts[rows.successors] = False
        starts[[states[0], *np.unique(following[terminal[entered]])]] = True
        afresh = starts[following] | has_episodes
        terminal |= (entries > 0) & (np.bincount(entered[~afresh], minlength=size) == 0)
    terminated = terminal[rows.successors]
    return replace(
        rows,
        successors=np.where(terminated, END, rows.successors),
        terminal_states=tuple(rows.state_labels[state] for state in np.flatnonzero(terminal)),
        done=rows.done | terminated,
    )


def _may_be_terminations(rows: Rows, cuts: np.ndarray, num_runs: int) -> bool:
    """Return whether an action may have ended these runs: they are many, or their pairs often stop."""
    if not len(cuts):
        return False
    pairs = rows.pairs[rows.codes]
    stopped = np.bincount(pairs[cuts], minlength=pairs.max() + 1)
    return len(cuts) > _RARELY * num_runs or bool((stopped > _RARELY * np.bincount(pairs)).any())


def _at_time_limit(
    lengths: np.ndarray, cuts: np.ndarray, states: np.ndarray, has_episodes: bool
) -> np.ndarray:
    """Flag the runs of rows that stop at a time limit, if the `cuts` or the `lengths` show one.

    With no column of episodes, a cut at a start does not show, so runs may be multiples of the limit.
    """
    if len(lengths) > 1 and not (lengths % (period := lengths.min())).any():
        # Terminations would come at various steps, unless each state has a step of its own.
        steps, own_step = np.arange(len(states)) % period, np.zeros(states.max() + 1, int)
        own_step[states] = steps
        if (own_step[states] != steps).any():
            return np.ones(len(lengths), bool)
    limit = np.bincount(lengths[cuts], minlength=2)[1:].argmax() + 1
    at_limit = lengths % limit == 0
    shown, longer = np.count_nonzero(at_limit & cuts), np.count_nonzero(lengths > limit)
    if has_episodes:
        is_limit = shown > 0 and not longer
    else:
        explains_cuts = shown > _MOSTLY * cuts.sum() and (shown > longer or shown > _SEVERAL)
        is_limit = limit > 1 and explains_cuts
    return at_limit & is_limit


def require_no_time_limit(rows: Draft) -> None:
    """Refuse a column `done` that also marks a time limit, as when its flags pile up at one step."""
    if "done" not in rows.roles or rows.roles.keys() & {"terminated", "truncated"}:
        return
    if rows.edges is not None:
        steps = rows.steps
    elif counter := rows.step_counter:
        steps = counter.times - counter.first_step
    else:
        return
    pairs, latest = rows.pairs, np.flatnonzero(steps == steps.max())
    earlier = np.bincount(rows.codes, minlength=len(pairs))
    earlier -= np.bincount(rows.codes[latest], minlength=len(pairs))
    terminated = rows.successors == END
    terminations = np.bincount(pairs, np.where(terminated, earlier, 0))
    chances = (terminations + 1) / (np.bincount(pairs, earlier) + 1)
    latest = latest[terminated[rows.codes[latest]]]
    surprise = -np.log(chances)[pairs[rows.codes[latest]]].sum()
    if surprise > _SUSPICIOUS + np.log(len(rows.codes)):
        name = rows.roles["done"][0]
        rows.refuse(
            latest[0],
            f"{name} may be an end or a cut. {len(latest):,} episodes are done after exactly "
            f"{steps.max() + 1:,.0f} steps, as at a time limit. Mark cuts in a column truncated. If "
            f"they are all ends, pass {cure({'terminated': name})}.",
        )


def without_resets(rows: Draft, finals: np.ndarray, autoreset: bool | None) -> Draft:
    """Leave out the rows that only reset. `finals` has each distinct transition's next state.

    After each episode, a vector environment of Gymnasium ignores the next action. That step leads
    from the final observation to a start, and pays nothing. But if an episode's last row already
    shows the next start, the row after it is a real step.
    """
    resets = _possible_resets(rows, finals)
    if not len(resets):
        if autoreset:
            raise ValueError(
                f"In {rows.table.name}, no rows go on from the next state of each end. Delete the "
                "rows that only reset the environment, and leave autoreset out."
            )
        return rows
    if not autoreset:
        left, reached = _first_state_among(rows, resets)
        if (left > reached and _idle(rows, 0)) or not _are_unusual(rows, resets):
            return rows
        if reached < _SEVERAL * (2 * left + 1):
            if_resets = f"If so, pass {cure({'autoreset': True})}."
            rows.refuse(resets[0], f"{_MAY_BE_RESET} {if_resets} {_IF_REAL}")
    rows.table.notes.append("The row after each end only resets the environment, and is left out.")
    # A count of steps has counted those rows, so now it only orders the others.
    rows = replace(rows, clock=rows.clock and rows.clock._replace(role="time", first_step=None))
    return rows.selected(np.delete(np.arange(len(rows.codes)), resets))


def require_real_starts(rows: Draft) -> None:
    """Refuse episodes that begin with a reset, in a log that does not show the end before each.

    The first episode of each environment has no such row, so it begins unlike the others.
    """
    if rows.edges is None or rows.first_steps is not None:
        return
    firsts = rows.edges[:-1]
    idle = _idle(rows, firsts)
    if idle.mean() < _MOSTLY:
        return
    left, reached = _first_state_among(rows, firsts[1:])
    if reached >= _MOSTLY * len(firsts):
        unlike = 2 * left < reached and _are_unusual(rows, firsts[1:])
    else:
        unlike = reached >= _SEVERAL * (2 * left + 1) and _seldom_met(rows, firsts[1:])
    always_idle_later = len(idle) >= _MANY and idle[len(idle) // _MANY :].all()
    if unlike or (always_idle_later and not idle.all()):
        rows.refuse(firsts[-1], f"{_MAY_BE_RESET} If so, delete them. {_IF_REAL}")


def _seldom_met(rows: Rows, which: np.ndarray) -> bool:
    """Return whether most of these rows are in states that no other row is in."""
    elsewhere = rows.states[np.unique(np.delete(rows.codes, which))]
    return bool(np.isin(rows.states[rows.codes[which]], elsewhere).mean() < 0.5)


def _possible_resets(rows: Draft, finals: np.ndarray) -> np.ndarray:
    """Return the idle rows that go on from final observations, if nearly every end has one.

    Where k environments take turns in the table, that row comes k rows after the end.
    """
    size = len(rows.codes)
    lasts = np.flatnonzero((rows.done & (finals != UNKNOWN))[rows.codes])

    def going_on(lasts: np.ndarray, stride: int) -> tuple[np.ndarray, int]:
        lasts = lasts[lasts + stride < size]
        later = lasts + stride
        resumed = finals[rows.codes[lasts]] == rows.states[rows.codes[later]]
        return later[resumed & _idle(rows, later)], len(lasts)

    strides = range(1, min(_MOST_ENVIRONMENTS, size // 2) + 1)
    stride = max(strides, key=lambda k: len(going_on(lasts[:_ENDS_FOR_STRIDE], k)[0]), default=1)
    found, possible = going_on(lasts, stride)
    return found if len(found) >= _MOSTLY * possible else found[:0]


def _idle(rows: Rows, which: np.ndarray | slice | int) -> np.ndarray:
    """Flag those of the rows that pay nothing and do not terminate, as a reset would."""
    return (rows.rewards[which] == 0) & (rows.successors[rows.codes[which]] != END)


def _first_state_among(rows: Rows, which: np.ndarray) -> tuple[int, int]:
    """Count the rows that leave the log's first state, which is a start, and those that reach it."""
    first, codes = rows.states[rows.codes[0]], rows.codes[which]
    return (rows.states[codes] == first).sum(), (rows.successors[codes] == first).sum()


def _are_unusual(rows: Rows, resets: np.ndarray) -> bool:
    """Return whether these rows make moves that other idle rows do not, too often for chance."""
    others = _idle(rows, slice(None))
    others[resets] = False
    counts = np.bincount(rows.codes[others], minlength=len(rows.states))
    # Good and Turing's estimate of the chance that a real step makes a new move.
    chance = np.count_nonzero(counts == 1) / max(counts.sum(), 1)
    new = np.count_nonzero(counts[rows.codes[resets]] == 0)
    return bool(new >= max(_SEVERAL, min(0.5, _RARELY + 3 * chance) * len(resets)))
