"""Feeds a log's rows to a problem: each at most once, and none chosen by its outcome."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from hf_agents._bounds.checks.declarations import check_costs, check_rewards
from hf_agents._bounds.union_bound import held_out_after
from hf_agents._core.compiled import padded
from hf_agents._core.layout import END, START
from hf_agents._data.candidates import HeldOut
from hf_agents._data.counts import Batch, Counts, Samples
from hf_agents._data.problem import Problem
from hf_agents._learners.shrinkage import CAUTIOUS, Shrinkage
from hf_agents._sources.logs.fingerprints import fingerprints_of, new_episodes
from hf_agents._sources.logs.log import Log, log_content
from hf_agents._sources.logs.numbering import Legality, Numbering, number
from hf_agents._sources.logs.rows import UNKNOWN, Rows

_LARGEST_BATCH = 2**18
_TESTED = 500_000  # The rows on which outcomes are tested against what came before.
_APART = 0.05


def take_in(
    problem: Problem, log: Log, record: Callable[[Samples], None], legality: Legality | None = None
) -> None:
    """Without `legality`, every state offers all the actions that the log names."""
    (rows, initial), data = log_content(log), problem.data
    if rows.edges is None and problem.objective.step_dependent:
        raise ValueError(
            f"step_dependent=True needs the log's episodes, but {rows.why_no_episodes}."
        )
    if data.inferred_horizon and rows.longest > (problem.horizon or np.inf):
        raise ValueError(
            f"The agent took its horizon of {problem.horizon:,} from its first log, and this log has "
            f"an episode of {rows.longest:,} steps. Give the logs to a new agent, with horizon "
            "(--horizon) or gamma (--gamma)."
        )
    check_rewards(problem.declared.reward_range, (rows.rewards.min(), rows.rewards.max()))
    costs = _checked_costs(problem, rows) if problem.objective.has_cost_limit else None
    fingerprints = fingerprints_of(rows, data.index.codecs[0], data.index.actions[0])
    if not (fresh := new_episodes(rows, fingerprints, data.fingerprints)).any():
        return

    edges, lengths = rows.units, np.diff(rows.units)
    lasts = edges[1:] - 1
    hidden = lasts[fresh & (rows.successors == UNKNOWN)[rows.codes[lasts]]]
    limit, kept = _time_limit(problem, rows, rows.steps[hidden] + 1), np.repeat(fresh, lengths)
    if limit:
        kept &= rows.steps < limit - 1
    if problem.objective.step_dependent:
        kept &= rows.steps < problem.steps
    if not data.may_hide_successors:
        _require_successors(problem, hidden, kept, rows)
    numbering = number(problem, rows, kept, legality or (lambda _: range(problem.num_actions)))
    holds_out = problem.split.held_out and not data.fingerprints and rows.edges is not None
    early = held_out_after(len(fresh)) if holds_out else 0
    data.fingerprints.append(fingerprints)
    if rows.reading not in data.readings:
        data.readings.append(rows.reading)
    if data.inferred_time_limit is not None:
        data.inferred_time_limit = limit

    samples_starts = rows.edges is not None and initial is None and data.given_start is None
    # Where a successor is hidden, whether the episode ended still shows. That would seem to be a
    # dependence on the step, so those steps are not tested.
    untestable = np.unique(rows.steps[hidden])
    for chunk in _chunks(len(kept), edges[early]):
        if early and chunk.start == edges[early]:
            chosen = Shrinkage(problem).strategy(CAUTIOUS), problem.counts.visits > 0
            data.candidates.append(HeldOut(early, *chosen, Counts(problem.layout)))
        batch = _batch(problem, rows, numbering, chunk, kept[chunk], samples_starts)
        samples = Samples(batch, None if costs is None else costs[chunk][kept[chunk]])
        if rows.edges is None or chunk.start >= _TESTED:
            record(samples)
            continue
        histories = _histories(problem, rows, numbering, chunk)[kept[chunk]]
        if not (testable := ~np.isin(batch.steps, untestable)).all():
            record(samples._replace(batch=batch._replace(starts=batch.starts[:0])).where(~testable))
        record(samples._replace(histories=histories).where(testable))

    data.timesteps += int(lengths[fresh].sum() - kept.sum())
    data.episodes += 0 if rows.edges is None else int(fresh.sum())
    if samples_starts and not data.declared_space:
        whole_starts = fresh & (rows.steps[edges[:-1]] == 0)
        _add_returns(problem, rows, whole_starts)
        last_pairs = _pairs_of(lasts[whole_starts], rows, numbering, bool(limit))
        data.behaviour_last_pairs = np.append(data.behaviour_last_pairs, last_pairs)
        if problem.split.frequencies and not problem.objective.is_total:
            _add_steps(problem, rows, numbering, whole_starts, kept)


def _checked_costs(problem: Problem, rows: Rows) -> np.ndarray:
    if rows.costs is None:
        raise ValueError(rows.why_no_costs)
    highest = None  # An episode that was cut short shows how high a total can be, and not how low.
    if rows.edges is not None and rows.costs.min() >= 0:
        weights = problem.objective.gamma**rows.steps * (rows.steps < (problem.horizon or np.inf))
        totals = np.add.reduceat(weights * rows.costs, rows.edges[:-1])
        highest = totals.max(), totals.max()
    check_costs(problem.declared.cost_range, (rows.costs.min(), rows.costs.max()), highest)
    return rows.costs


def _time_limit(problem: Problem, rows: Rows, cuts: np.ndarray) -> int:
    """The number of steps whose last is left out, ended or not, if that spares hidden successors.

    `cuts` are the lengths of the episodes that hide one. A limit that was inferred from the log
    widens every bound, so it must spare enough.
    """
    if problem.objective.step_dependent:
        return 0  # No other step could make up for it.
    if problem.data.inferred_time_limit is None:
        limit = 0 if rows.tells_successors else problem.horizon or problem.time_limit or 0
    elif problem.data.fingerprints:
        limit = problem.data.inferred_time_limit
    else:
        pairs = rows.pairs.max() + 1
        spares_enough = (cuts == rows.longest).sum() > 2 * pairs
        limit = rows.longest if spares_enough and not _last_step_is_apart(rows) else 0
    return limit if limit > 1 else 0


def _last_step_is_apart(rows: Rows) -> bool:
    """Whether the longest episodes often end in states that no earlier step shows."""
    lasts = rows.units[1:] - 1
    states, size = (
        rows.states[rows.codes[lasts[rows.steps[lasts] + 1 == rows.longest]]],
        len(rows.state_labels),
    )
    visits = np.bincount(
        rows.states.clip(0), np.bincount(rows.codes, minlength=len(rows.states)), size
    )
    return bool(np.mean((visits == np.bincount(states, minlength=size))[states]) > _APART)


def _require_successors(problem: Problem, hidden: np.ndarray, kept: np.ndarray, rows: Rows) -> None:
    last = problem.steps - 1 if problem.objective.step_dependent else -1
    if len(hidden := hidden[kept[hidden] & (rows.steps[hidden] != last)]):
        raise ValueError(
            f"{len(hidden):,} of the log's episodes are cut before the time limit, and do not say "
            "where their last step led. Leaving those steps out would select by outcome. Add a "
            "column next_state, or learn from the log alone, with Agent(log)."
        )


def _chunks(size: int, held_out_from: int) -> Iterator[slice]:
    """The held-out episodes begin a chunk of their own."""
    edges = sorted({*range(0, size, _LARGEST_BATCH), int(held_out_from), size})
    return itertools.starmap(slice, itertools.pairwise(edges))


def _batch(
    problem: Problem, rows: Rows, numbering: Numbering, chunk: slice, kept: np.ndarray, starts: bool
) -> Batch:
    codes, rewards, steps = (
        column[chunk] if kept.all() else column[chunk][kept]
        for column in (numbering.codes, rows.rewards, rows.steps)
    )
    owners, counts = problem.layout.owners(), np.ones(len(codes), np.int64)
    firsts = owners[numbering.pairs[codes[steps == 0] if starts else codes[:0]]]
    # Steps no longer matter, so equal rows may be merged.
    if chunk.start >= _TESTED and not problem.objective.has_cost_limit:
        paid = np.zeros(len(numbering.pairs))
        paid[codes] = rewards
        if np.array_equal(paid[codes], rewards):
            codes = np.flatnonzero(counts := np.bincount(codes))
            rewards, counts, steps = paid[codes], counts[codes], 0 * codes
    pairs = numbering.pairs[codes]
    played = owners[pairs], problem.arena.joint.actions[pairs], rewards.copy()
    return Batch(
        *played, numbering.successors[codes], counts, steps.astype(np.int64), pairs, firsts, 0
    )


def _histories(problem: Problem, rows: Rows, numbering: Numbering, chunk: slice) -> np.ndarray:
    """The `HISTORY` of each row. Only the end of an episode is ever left out, so it is known."""
    places, positions = np.arange(chunk.start, chunk.stop), rows.positions[chunk]
    previous, first = (numbering.pairs[numbering.codes[places - back]] for back in (1, positions))
    previous = np.where(positions == 0, START, previous)
    return np.c_[previous, problem.layout.owners()[first], np.zeros_like(first)]


def _add_returns(problem: Problem, rows: Rows, fresh: np.ndarray) -> None:
    edges, horizon, data = rows.units, problem.horizon or np.inf, problem.data
    weights = problem.objective.gamma ** np.arange(rows.longest) * (
        np.arange(rows.longest) < horizon
    )
    totals, lengths = (
        np.add.reduceat(weights[rows.steps] * rows.rewards, edges[:-1]),
        np.diff(edges),
    )
    whole = (rows.successors == END)[rows.codes[edges[1:] - 1]] | (lengths >= horizon)
    returns = np.c_[totals, np.where(whole, 0, lengths)][fresh]
    data.behaviour_returns = np.r_[data.behaviour_returns, returns]
    data.add_returns(np.where(whole, totals, np.nan)[fresh], totals[whole & fresh])


def _pairs_of(chosen: np.ndarray, rows: Rows, numbering: Numbering, left_out: bool) -> np.ndarray:
    """The pair of each chosen row. If those were `left_out`, other rows name it, or else it is -1."""
    if not left_out:
        return numbering.pairs[numbering.codes[chosen]]
    pairs = np.full(rows.pairs.max() + 1, -1)
    np.maximum.at(pairs, rows.pairs, numbering.pairs)
    return pairs[rows.pairs[rows.codes[chosen]]]


def _add_steps(
    problem: Problem, rows: Rows, numbering: Numbering, episodes: np.ndarray, kept: np.ndarray
) -> None:
    """Add these episodes to `Dataset.behaviour_steps`."""
    edges, gamma, horizon = rows.units, problem.objective.gamma, problem.horizon or np.inf
    within = np.repeat(episodes, np.diff(edges)) & (rows.steps < horizon)
    weights, counted = gamma ** np.arange(rows.longest), within & kept
    pairs = numbering.pairs[numbering.codes[counted]]
    played = np.bincount(pairs, weights[rows.steps[counted]], problem.num_pairs)
    cuts = np.diff(edges)[episodes & (rows.successors != END)[rows.codes[edges[1:] - 1]]]
    left = np.maximum(horizon - cuts, 0)
    tails = left if gamma == 1 else gamma**cuts * (1 - gamma**left) / (1 - gamma)
    missing, before = (
        weights[rows.steps[within & ~kept]].sum() + tails.sum(),
        problem.data.behaviour_steps,
    )
    problem.data.behaviour_steps = np.append(
        played + padded(before[:-1], len(played)), missing + before[-1]
    )
