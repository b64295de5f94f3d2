"""An OpenSpiel game as rules.

Positions that look the same are merged. OpenSpiel does not promise that they then have the same future,
so the merged model is replayed against the game. If they ever differ, each history gets its own state.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from hf_envs._rules import enumerate_rules
from hf_envs._table import ModelTable

_REPLAYED_STEPS = 30_000

Outcome = tuple[float, Any, float]
# The table, the start distribution, the terminal states, and any horizon that the game imposes.
Built = tuple[ModelTable, np.ndarray, np.ndarray, int | None]


def checked_game(game: Any) -> Any:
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


class GameRules:
    """A state is a position's text, with the mover and the legal actions, or else its history."""

    def __init__(self, game: Any, merging: bool) -> None:
        self._game, self._merging = game, merging
        self._positions: dict[Any, Any] = {}  # One of the game's states for each of ours.
        self.start: dict[Any, float] = defaultdict(float)
        for chance, state, _ in self._after_chance(game.new_initial_state(), 0.0):
            self.start[state] += chance

    def key(self, position: Any) -> Any:
        told = _legal(position) if self._merging else tuple(position.history())
        return str(position), position.current_player(), told

    def actions(self, state: Any) -> Any:
        return _legal(self._positions[state])

    def outcomes(self, state: Any, first: Any, second: Any) -> Iterator[Outcome]:
        position = self._positions[state]
        return self._after_chance(_played(position, first, second), position.returns()[0])

    def _after_chance(self, position: Any, before: float, chance: float = 1.0) -> Iterator[Outcome]:
        if position.is_chance_node():
            for action, probability in position.chance_outcomes():
                yield from self._after_chance(position.child(action), before, chance * probability)
        else:
            self._positions.setdefault(state := self.key(position), position)
            yield chance, state, position.returns()[0] - before

    def agrees_with_play(self, horizon: int | None, endless_move: Callable[[Any], Any]) -> bool:
        """Whether random games, and some that try never to end, go as their merged states say."""
        rng, steps = random.Random(0), 0
        for game in itertools.count():
            position, played = _sampled(self._game.new_initial_state(), rng), 0
            while not position.is_terminal() and played != horizon:
                state, played = self.key(position), played + 1
                move = (game % 8 == 0 and endless_move(state)) or tuple(
                    map(rng.choice, _legal(position))
                )
                own = self._after_chance(after := _played(position, *move), position.returns()[0])
                # Where the horizon ends the game, only the rewards must agree.
                parts = itemgetter(0, 2) if played == horizon else tuple
                if sorted(map(parts, own)) != sorted(map(parts, self.outcomes(state, *move))):  # type: ignore[arg-type]
                    return False
                position = _sampled(after, rng)
            if not position.is_terminal():
                return False
            if (steps := steps + played + 1) > _REPLAYED_STEPS:
                break
        return True


def _legal(position: Any) -> tuple[Any, ...]:
    if position.is_terminal():
        return ()
    return tuple(tuple(position.legal_actions(player)) or (None,) for player in (0, 1))


def _played(position: Any, first: Any, second: Any) -> Any:
    if not position.is_simultaneous_node():
        return position.child(second if first is None else first)
    (after := position.clone()).apply_actions([first or 0, second or 0])
    return after


def _sampled(position: Any, rng: random.Random) -> Any:
    while position.is_chance_node():
        actions, chances = zip(*position.chance_outcomes(), strict=True)
        position = position.child(rng.choices(actions, chances)[0])
    return position


def _merged(game: Any, max_states: Any) -> Built | None:
    """None if positions that look the same have different futures."""
    rules = GameRules(game, merging=True)
    built = enumerate_rules(rules.start, rules.actions, rules.outcomes, 2, max_states)
    limit, endless_move = _limit(built[0], game.max_game_length())
    for horizon in (limit, limit - 1) if limit else (None,):  # Some games count their first chance.
        if rules.agrees_with_play(horizon, endless_move):
            return *built, horizon
    return None


def _by_history(game: Any, max_states: Any) -> Built:
    rules = GameRules(game, merging=False)
    try:
        return *enumerate_rules(rules.start, rules.actions, rules.outcomes, 2, max_states), None
    except ValueError as error:
        raise ValueError(
            f"In {game}, positions that look the same have different futures, so each history needs "
            "its own state, and there are too many. Use a smaller game, or raise max_states."
        ) from error


def open_spiel_table(game: Any, max_states: Any) -> Built:
    game = checked_game(game)
    table, initial, terminal, horizon = _merged(game, max_states) or _by_history(game, max_states)
    assert table.labels
    texts = [text for text, *_ in table.labels.states]
    labels: Any = (
        texts if len(set(texts)) == len(texts) else [key[:2] for key in table.labels.states]
    )
    labels = labels if len(set(labels)) == len(labels) else table.labels.states
    recipe = {
        "id": "hf/OpenSpiel-v0",
        "options": {"game": str(game), "max_states": int(float(max_states))},
    }
    table = table._replace(
        labels=table.labels._replace(states=labels), draw=texts.__getitem__, recipe=recipe
    )
    return table, initial, terminal, horizon


def _limit(table: ModelTable, longest: int) -> tuple[int | None, Callable[[Any], Any]]:
    """The game's limit on moves if merged play could exceed it, and the move that prolongs play most."""
    assert table.labels
    outcomes, (states, actions) = table.outcomes, table.labels
    lengths, owners = np.zeros(table.num_states), outcomes.pairs // table.width
    for _ in range(longest + 1):
        before, lengths = lengths, np.zeros(table.num_states)
        np.maximum.at(lengths, owners, before[outcomes.successors] + 1)
        if np.array_equal(lengths, before):
            break
    # The mean prefers a move that surely goes on to one that only may.
    means = np.bincount(outcomes.pairs, outcomes.probabilities * lengths[outcomes.successors])
    order = np.argsort(means[outcomes.pairs], kind="stable")
    moves = np.zeros(table.num_states, np.int64)
    moves[owners[order]] = outcomes.pairs[order] % table.width
    numbers = {state: number for number, state in enumerate(states)}

    def endless_move(state: Any) -> tuple[Any, Any]:
        first, second = divmod(moves[numbers[state]], table.actions[1])
        return actions[0][first], actions[1][second]

    return longest if lengths.max() > longest else None, endless_move
