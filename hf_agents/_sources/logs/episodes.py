"""Puts a log's rows in the order of play, and splits them into episodes."""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.boundaries import with_terminal_states
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.rows import UNKNOWN, Clock, Draft, Rows
from hf_agents._sources.logs.tables import renumbered

_EARLIEST_DATE = 1e7  # A time beyond this is a date, in seconds or written as 20240131.
_LONG_CHAIN = 30  # So many rows do not lead to each other by chance.


def in_episodes(rows: Draft) -> Draft:
    """Return the rows in the order of play, split into episodes if they form any."""
    if rows.episodes is not None and (np.diff(rows.episodes) < 0).any():
        rows = rows.selected(rows.episodes.argsort(kind="stable"))
    if (clock := rows.clock) is None:
        return _split(rows)
    if not np.isfinite(clock.times).all():
        return _in_unchecked_order(rows, clock)
    growth = np.diff(clock.times)[rows.continuing()]
    if (growth > 0 if rows.step_counter else growth >= 0).all():
        rows = _split(rows)
    else:
        try:
            rows = _in_clock_order(rows, clock)
        except ValueError as contradiction:
            return _in_table_order(rows, clock, contradiction)
    return replace(rows, first_steps=_first_steps(rows))


def _shows_order(rows: Draft) -> bool:
    """Return whether a wrong order would break an episode, by a successor or by an early flag."""
    return rows.tells_successors or (rows.episodes is not None and bool(rows.done.any()))


def _in_unchecked_order(rows: Draft, clock: Clock) -> Draft:
    """Keep the table's order although its clock cannot be read, if a wrong order would show."""
    rows = _split(rows)
    if rows.longest > 1 and not _shows_order(rows):
        rows.refuse(
            int(np.isfinite(clock.times).argmin()),
            f"{clock.name} is no number or date like 2024-01-31 09:00, so it cannot order the rows. "
            f"Write it so, or if the rows are in the order of time, pass {cure({clock.role: None})}.",
        )
    rows.table.notes.append(f"The rows keep their order, since {clock.name} cannot be read.")
    return rows


def _in_clock_order(rows: Draft, clock: Clock) -> Draft:
    """Sort each episode by the clock, or raise if the data contradict that order."""
    times, episodes = clock.times, rows.episodes
    if episodes is None:
        order = times.argsort(kind="stable")
    elif rows.name_digests is None or rows.step_counter:
        order = np.lexsort((times, episodes))
    else:  # Names do not tell which episode came first.
        began = np.full(len(rows.name_digests), np.inf)
        np.minimum.at(began, episodes, times)
        order = np.lexsort((times, episodes, began[episodes]))
    rows = rows.selected(order)

    tied = np.diff(times[order]) == 0
    if episodes is not None:
        tied &= rows.continuing()
    if tied.any() and (rows.step_counter or not rows.tells_successors):
        row = int(tied.argmax())
        rows.refuse(
            row + 1,
            f"{clock.name} is the same as in {rows.row_name(row)}, and does not grow "
            "within the episode. Keep an episode's rows in the order of time, with none "
            f"duplicated, and mark where each episode stops. If {clock.name} does not tell the "
            f"order, pass {cure({clock.role: None})}.",
        )
    try:
        rows = _split(rows)
        if rows.edges is None:
            raise ValueError(f"The log has no episodes, since {rows.why_no_episodes}.")
    except ValueError as error:
        raise ValueError(f"{error} The rows were put in the order of {clock.name}.") from None
    is_confirmed = _shows_order(rows) or times.min() > _EARLIEST_DATE
    if _may_be_no_clock(rows, clock) and not is_confirmed:
        raise ValueError(
            f"The rows of {rows.table.name} are not in the order of {clock.name}. To sort them so, "
            f"pass {cure({'time': rows.roles['time']})}; to keep the table's order, None."
        )
    rows.table.notes.append(f"The rows were put in the order of {clock.name}.")
    return rows


def _may_be_no_clock(rows: Draft, clock: Clock) -> bool:
    """Return whether the column may be a duration, or a time of day that passes midnight."""
    return clock.role == "time" and "time" not in rows.named_roles


def _in_table_order(rows: Draft, clock: Clock, contradiction: ValueError) -> Draft:
    """Keep the table's order if the data bear it out, or else raise the clock's contradiction."""
    if not (rows.tells_successors or (_may_be_no_clock(rows, clock) and _shows_order(rows))):
        raise contradiction
    try:
        rows = replace(_split(replace(rows, clock=None)), clock=clock)
    except ValueError:
        raise contradiction from None
    rows.table.notes.append(f"The rows keep their order, which is not that of {clock.name}.")
    return rows


def _first_steps(rows: Draft) -> np.ndarray | None:
    """Return the step of each episode's first row, from 0, if any is later than the start."""
    clock = rows.clock
    if rows.edges is None or clock is None or clock.role != "step" or (clock.times % 1).any():
        return None
    inner = np.flatnonzero(rows.positions)
    growth, firsts = clock.times[inner] - clock.times[inner - 1], clock.times[rows.edges[:-1]]
    if not rows.step_counter and not (len(growth) and (growth == 1).all()):
        return None
    stride = growth.min() if len(growth) else 1
    skips, late = inner[growth > stride], firsts > firsts.min()
    if not (len(skips) or late.any()):
        return None
    # A count over a whole run has each value once.
    values, sharing = np.unique(clock.times, return_counts=True)
    if sharing.max() == 1 and (not len(skips) or (np.diff(values) == 1).all()):
        return None
    as_time = f"If {clock.name} is only a time, pass {cure({'step': None, 'time': clock.name})}."
    for row in skips[:1]:
        rows.refuse(
            row,
            f"{clock.name} skips after {rows.row_name(row - 1)}. If rows are missing there, "
            f"put them back, since a log without them is biased. {as_time}",
        )
    if "step" not in rows.named_roles:
        rows.refuse(
            rows.edges[late.argmax()],
            f"the episode begins at a later {clock.name} than {firsts.min():g}. If its first rows "
            f"are missing, pass {cure({'step': clock.name})}. {as_time}",
        )
    rows.table.notes.append(
        f"An episode that begins after {clock.name} {firsts.min():g} is no sample of the start."
    )
    return np.ceil((firsts - firsts.min()) / stride).astype(np.int32)


def _split(rows: Draft) -> Draft:
    """Split rows that are in order into episodes, and give each row its successor."""
    if rows.tells_successors and not rows.tells_terminations and rows.all_terminated is None:
        if rows.episodes is None and "truncated" not in rows.roles:
            _require_successors(rows)
        rows = with_terminal_states(rows)
    rows = _split_by_flags(rows) if rows.episodes is None else _split_by_column(rows)
    if rows.edges is None:
        _require_successors(rows)
        return _with_successors(rows, rows.successors[rows.codes])
    last = rows.edges[1:] - 1
    untruncated = last[~rows.truncated[rows.codes[last]]]
    is_told = rows.tells_terminations or rows.terminal_states or rows.all_terminated is not None
    if len(untruncated) and not is_told:
        rows.refuse(
            untruncated[0],
            "an episode's last row may be its end or a cut, and the two are worth different "
            "amounts. Add a column terminated. Or, if every episode reached its end, pass "
            f"{cure({'terminated': True})}; if none did, False.",
        )
    if not rows.all_terminated and (rows.successors != UNKNOWN).all():
        return rows
    following = np.append(rows.states[rows.codes[1:]], 0)
    following[last] = rows.successors[rows.codes[last]]
    if rows.all_terminated:
        following[untruncated] = END
    return _with_successors(rows, following)


def _split_by_column(rows: Draft) -> Draft:
    assert rows.episodes is not None
    continuing = rows.continuing()
    for row in np.flatnonzero(rows.done[rows.codes[:-1]] & continuing)[:1]:
        rows.refuse(
            row + 1,
            f"its episode was already over in {rows.row_name(row)}. Give each episode its "
            "own number, keep its rows in the order of time, and delete any that are duplicated or "
            f"only reset the environment. If numbers are used again, pass {cure({'episode': None})}.",
        )
    for row in _breaks(rows, continuing)[:1]:
        rows.refuse(
            row,
            f"{_describe_break(rows, row)}. Keep an episode's rows in the order of time, with none "
            "missing and none duplicated.",
        )
    edges = _edges(continuing)
    ids = rows.episodes[edges[:-1]]
    if rows.name_digests is not None:
        ids = rows.name_digests[ids]
    return replace(rows, edges=edges, ids=ids)


def _split_by_flags(rows: Draft) -> Draft:
    """Split a log that has no column of episodes. It has some only if each row leads to the next."""
    continuing = rows.continuing()
    flagged = rows.tells_terminations or rows.all_terminated or "truncated" in rows.roles
    restarts = rows.step_counter is not None and not continuing.all()
    if not (flagged or rows.terminal_states):
        if not (rows.tells_successors or restarts):
            raise ValueError(
                f"Nothing in {rows.table.name} tells where a step led. Add a column next_state, or "
                f"the columns episode and terminated, or name yours: {cure({'episode': 'NAME'})}. If "
                f"each row is a whole episode, pass {cure({'terminated': True})}."
            )
        if rows.tells_successors and not (restarts and rows.all_terminated is False):
            return replace(rows, why_no_episodes="it has no column episode or terminated")
    if rows.all_terminated and not continuing.any():
        _require_no_chain(rows)
    for row in _breaks(rows, continuing)[:1]:
        why = f"it has no column episode, and in {rows.row_name(row)} "
        return replace(rows, why_no_episodes=why + _describe_break(rows, row))
    return replace(rows, edges=_edges(continuing))


def _require_no_chain(rows: Draft) -> None:
    """Refuse to take each row for an episode, if play goes on from wherever it can."""
    onward = np.isin(rows.successors, rows.states) & (rows.successors != UNKNOWN)
    moves = (onward & (rows.successors != rows.states))[rows.codes].sum()
    if moves >= _LONG_CHAIN and not len(_breaks(rows, onward[rows.codes[:-1]])):
        raise ValueError(
            f"With no episodes, {cure({'terminated': True})} makes each row of {rows.table.name} an "
            "episode, but its rows lead to each other. If episodes are longer, leave that out, or add "
            f"a column episode; if not, pass {cure({'terminated': True, 'next_state': None})}."
        )


def _edges(continuing: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.flatnonzero(~continuing) + 1, [len(continuing) + 1]])


def _breaks(rows: Rows, continuing: np.ndarray) -> np.ndarray:
    """Return the rows whose episode goes on from another state than the one they led to."""
    successors = rows.successors[rows.codes[:-1]]
    differ = successors != rows.states[rows.codes[1:]]
    return np.flatnonzero(differ & continuing & (successors != UNKNOWN))


def _describe_break(rows: Draft, row: int) -> str:
    led_to, went_on = rows.successors[rows.codes[row]], rows.states[rows.codes[row + 1]]
    return (
        f"the next state is {rows.state_labels[led_to]!r}, but {rows.row_name(row + 1)} goes "
        f"on from {rows.state_labels[went_on]!r}"
    )


def _require_successors(rows: Draft) -> None:
    for row in np.flatnonzero((rows.successors == UNKNOWN)[rows.codes])[:1]:
        fault = rows.table.missing("the next state")
        rows.refuse(row, f"{fault} Fill it in, or mark an end in a column terminated.")


def _with_successors(rows: Draft, successors: np.ndarray) -> Draft:
    """Give each row the successor that is listed for it, and number the transitions anew."""
    size = len(rows.state_labels) - UNKNOWN
    distinct, codes = renumbered(rows.codes.astype(np.int64) * size + (successors - UNKNOWN))
    old, successors = np.divmod(distinct, size)
    return replace(
        rows,
        states=rows.states[old],
        actions=rows.actions[old],
        successors=successors + UNKNOWN,
        codes=codes.astype(np.int32),
        done=rows.done[old],
        truncated=rows.truncated[old],
    )
