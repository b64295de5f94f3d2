"""Turns an OpenSpiel game into rules, and those into a table.

OpenSpiel does not promise that positions which look the same have the same future. So every history is
played out, and positions are merged only where their whole futures are equal. That is skipped for the
built-in games whose text is known to be the whole position.
"""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from hf_envs._inputs import as_count
from hf_envs._rules import enumerate_rules
from hf_envs._table import ModelTable

# In these games a position's appearance decides its future, but for any limit in `_MOVE_LIMITS`.
# The tests confirm that on every history of a small version of each.
POSITIONAL_GAMES = frozenset(
    {"breakthrough", "clobber", "connect_four", "dots_and_boxes", "gomoku", "goofspiel", "havannah"}
    | {"hex", "markov_soccer", "mnk", "nim", "pig", "tic_tac_toe", "y"}
)
# The horizon, from the game's stated length. Soccer counts its kick-off, and its last move never scores.
_MOVE_LIMITS: dict[str, Callable[[int], int]] = {
    "pig": lambda length: length,
    "markov_soccer": lambda length: max(length - 2, 1),
}
_PLAYS = 100  # The random games from which the number of histories is estimated.
_SAFETY_FACTOR = 1000  # How far that estimate must exceed the limit.
_SAMPLED_MOVES = 20  # The depth at which positions are drawn, to estimate their number.
_EXPECTED_COLLISIONS = 14  # The chance of none is then below a millionth.

Outcome = tuple[float, Any, float]


def _checked_game(game: Any) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise ImportError("This needs OpenSpiel: pip install open-spiel.") from None
    if isinstance(game, str):
        try:
            game = pyspiel.load_game(game.strip())
        except pyspiel.SpielError as error:
            raise ValueError(
                f"OpenSpiel cannot load {game!r}: {str(error).splitlines()[0]:.200}"
            ) from None
    if not isinstance(game, pyspiel.Game):
        raise TypeError(
            f"Expected an OpenSpiel game or its name, such as 'tic_tac_toe', not {game!r}."
        )
    kind = game.get_type()
    faults = {
        f"has {game.num_players()} players": game.num_players() != 2,
        "is not zero-sum": kind.utility.name != "ZERO_SUM",
        "has hidden information": kind.information.name == "IMPERFECT_INFORMATION",
        "does not list its chances": kind.chance_mode.name == "SAMPLED_STOCHASTIC",
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise ValueError(
            f"{kind.short_name} {fault}. A TabularGame needs two players, a zero sum, perfect "
            "information and listed chances."
        )
    return game


class PositionRules:
    """Rules in which a state is a position's appearance."""

    def __init__(self, game: Any) -> None:
        self._positions: dict[Any, Any] = {}  # One of the game's states for each of ours.
        self.start = _start_chances(self._with_states(_after_chance(game.new_initial_state(), 0.0)))

    def actions(self, state: Any) -> Any:
        return _legal(self._positions[state])

    def outcomes(self, state: Any, first: Any, second: Any) -> Iterator[Outcome]:
        return self._with_states(_after_move(self._positions[state], first, second))

    def _with_states(self, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        for chance, position, reward in outcomes:
            self._positions.setdefault(state := _appearance(position), position)
            yield chance, state, reward


class HistoryRules:
    """Rules in which a state is an appearance, with a number for each future that it can have."""

    def __init__(self, game: Any, max_histories: int) -> None:
        self._states: dict[Any, Any] = {}  # By appearance and future.
        self._futures: dict[Any, dict[Any, tuple[Outcome, ...]]] = {}
        self._variants = Counter[Any]()
        self._game, self._max_histories, self._histories = game, max_histories, 0
        starts = _after_chance(game.new_initial_state(), 0.0)
        self.start = _start_chances((p, self._state_of(position), r) for p, position, r in starts)

    def actions(self, state: Any) -> Any:
        return state[2]

    def outcomes(self, state: Any, first: Any, second: Any) -> tuple[Outcome, ...]:
        return self._futures[state][first, second]

    def _state_of(self, position: Any) -> Any:
        """Search depth first, with a stack, since a game may be too long for recursion."""
        stack, state = [self._visit(position)], None
        while stack:
            try:
                stack.append(self._visit(stack[-1].send(state)))
                state = None
            except StopIteration as finished:
                stack.pop()
                state = finished.value
        return state

    def _visit(self, position: Any) -> Generator[Any, Any, Any]:
        """Yield each next position, to be sent its state. Then return this position's state."""
        self._histories += 1
        if self._histories > self._max_histories:
            raise _too_many_histories(self._game, self._max_histories)
        appearance, future = _appearance(position), {}
        for move in itertools.product(*appearance[2]) if appearance[2] else ():
            outcomes = []
            for chance, after, reward in _after_move(position, *move):
                outcomes.append((chance, (yield after), reward))
            future[move] = tuple(outcomes)
        if (key := (appearance, *future.values())) not in self._states:
            self._states[key] = state = *appearance, self._variants[appearance]
            self._futures[state] = future
            self._variants[appearance] += 1
        return self._states[key]


def _appearance(position: Any) -> tuple[Any, ...]:
    """Return a position's text, its player to move, and each player's legal actions."""
    return str(position), position.current_player(), _legal(position)


def _start_chances(outcomes: Iterator[Outcome]) -> dict[Any, float]:
    chances: dict[Any, float] = defaultdict(float)
    for chance, state, _ in outcomes:
        chances[state] += chance
    return chances


def _after_move(position: Any, first: Any, second: Any) -> Iterator[Outcome]:
    return _after_chance(_child(position, first, second), position.returns()[0])


def _after_chance(position: Any, before: float, chance: float = 1.0) -> Iterator[Outcome]:
    if position.is_chance_node():
        for action, probability in position.chance_outcomes():
            yield from _after_chance(position.child(action), before, chance * probability)
    else:
        yield chance, position, position.returns()[0] - before


def _legal(position: Any) -> tuple[Any, ...]:
    if position.is_terminal():
        return ()
    return tuple(tuple(position.legal_actions(player)) or (None,) for player in (0, 1))


def _child(position: Any, first: Any, second: Any) -> Any:
    if not position.is_simultaneous_node():
        return position.child(second if first is None else first)
    (after := position.clone()).apply_actions([first or 0, second or 0])
    return after


def _sampled(position: Any, rng: random.Random) -> Any:
    while position.is_chance_node():
        actions, chances = zip(*position.chance_outcomes(), strict=True)
        position = position.child(rng.choices(actions, chances)[0])
    return position


def _has_too_many_histories(game: Any, limit: int) -> bool:
    """Return whether random play shows that there are more histories than `limit`.

    The product of the numbers of choices along a random play is an unbiased estimate of the number of
    whole games (Knuth, 1975). So a mean of such products rarely exceeds a large multiple of that.
    """
    rng, total = random.Random(0), 0
    for _ in range(_PLAYS):
        position, product = game.new_initial_state(), 1
        while not position.is_terminal():
            if position.is_chance_node():
                chances = position.chance_outcomes()
                position, product = position.child(rng.choice(chances)[0]), product * len(chances)
            else:
                legal = _legal(position)
                position = _child(position, *map(rng.choice, legal))
                product *= math.prod(map(len, legal))
            if total + product > _PLAYS * _SAFETY_FACTOR * limit:
                return True
        total += product
    return False


def _has_too_many_positions(game: Any, limit: int) -> bool:
    """Return whether random play shows that there are more positions than `limit`.

    Among n independent draws from at most that many, n²/(2·limit) pairs are expected to be equal.
    """
    draws, moves = math.sqrt(2 * limit * _EXPECTED_COLLISIONS), game.max_game_length() // 2
    rng, seen = random.Random(0), set()
    for plays in itertools.count(1):
        position = _sampled(game.new_initial_state(), rng)
        for _ in range(min(moves, _SAMPLED_MOVES)):
            if legal := _legal(position):
                position = _sampled(_child(position, *map(rng.choice, legal)), rng)
        if not position.is_terminal():  # Quick wins are few, and would soon be drawn twice.
            if (drawn := str(position)) in seen:
                return False
            seen.add(drawn)
        if len(seen) > draws + 1 or plays > 10 * len(seen) + 20:
            break
    return len(seen) > draws + 1


def _is_positional(game: Any) -> bool:
    built_in = type(game.new_initial_state()).__module__.startswith("pyspiel")
    return built_in and game.get_type().short_name in POSITIONAL_GAMES


def _too_many_histories(game: Any, max_states: int) -> ValueError:
    return ValueError(
        f"{game} has more than max_states={max_states:,} histories, and each must be played to "
        "verify which positions have the same future. Use a smaller game, raise max_states, or say "
        "what a state is with TabularGame.from_rules."
    )


def _rules_of(game: Any, max_states: int) -> tuple[PositionRules | HistoryRules, int | None]:
    """Return the rules and any horizon that they need, or refuse a game that is far too large."""
    if not _is_positional(game):
        if _has_too_many_histories(game, max_states):
            raise _too_many_histories(game, max_states)
        return HistoryRules(game, max_states), None
    if _has_too_many_positions(game, max_states):
        raise ValueError(
            f"{game} has more than max_states={max_states:,} positions. Use a smaller game, or raise "
            "max_states."
        )
    move_limit = _MOVE_LIMITS.get(game.get_type().short_name)
    return PositionRules(game), move_limit(game.max_game_length()) if move_limit else None


def open_spiel_table(
    game: Any, max_states: Any
) -> tuple[ModelTable, np.ndarray, np.ndarray, int | None]:
    """Return the table, the start distribution, the terminal states, and any horizon."""
    game, limit = _checked_game(game), as_count(max_states, "max_states")
    rules, horizon = _rules_of(game, limit)
    table, initial, terminal = enumerate_rules(rules.start, rules.actions, rules.outcomes, 2, limit)
    assert table.labels
    states = table.labels.states
    texts = [text for text, *_ in states]
    # A label is the shortest form that tells the states apart.
    forms: Any = texts, [state[:2] for state in states], states
    labels = table.labels._replace(states=next(f for f in forms if len(set(f)) == len(states)))
    recipe = {"id": "hf/OpenSpiel-v0", "options": {"game": str(game), "max_states": limit}}
    table = table._replace(labels=labels, draw=texts.__getitem__, recipe=recipe)
    return table, initial, terminal, horizon
