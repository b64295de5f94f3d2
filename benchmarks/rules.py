"""Models from rules: their published values, and the time to build and to solve them."""

import math

import numba
import numpy as np
from scipy import stats

from benchmarks.common import seconds, table
from hf_agents import solve
from hf_envs import TabularGame, TabularMDP
from hf_envs._models import model_table


def pig(goal=100):
    """A state is the mover, both scores and the turn's total. A player who can win holds at once."""

    def actions(state):
        return [] if state == "over" else [["roll", "hold"], [None]][:: 1 - 2 * state[0]]

    def outcomes(state, first, second):
        mover, own, other, turn = state
        if "hold" in (first, second):
            yield 1, (1 - mover, other, own + turn, 0), 0
            return
        yield 1 / 6, (1 - mover, other, own, 0), 0
        for die in range(2, 7):
            if own + turn + die >= goal:
                yield 1 / 6, "over", 1 - mover
            else:
                yield 1 / 6, (mover, own, other, turn + die), 0

    return (0, 0, 0, 0), actions, outcomes


def gambler(heads=0.4, goal=100):
    def outcomes(capital, stake):
        yield heads, capital + stake, capital + stake == goal
        yield 1 - heads, capital - stake, 0

    return goal // 2, lambda capital: range(1, min(capital, goal - capital) + 1), outcomes


def car_rental(room=20):
    """Sutton & Barto's Example 4.2, with the Poisson tails folded into the last count."""

    def day(cars, requests, returns):
        """The chance of each number of cars at night, and the expected rentals."""
        rented = np.append(
            stats.poisson.pmf(range(cars), requests), stats.poisson.sf(cars - 1, requests)
        )
        night = np.zeros(room + 1)
        for count, chance in enumerate(rented):
            space = room - cars + count
            night[cars - count : room] += chance * stats.poisson.pmf(range(space), returns)
            night[room] += chance * stats.poisson.sf(space - 1, returns)
        return night.tolist(), rented @ np.arange(cars + 1)

    days = [[day(cars, *rates) for cars in range(room + 1)] for rates in ((3, 3), (4, 2))]

    def outcomes(cars, moved):
        (first, rented), (second, more) = (
            days[0][min(cars[0] - moved, room)],
            days[1][min(cars[1] + moved, room)],
        )
        reward = float(10 * (rented + more) - 2 * abs(moved))
        return ((p * q, (i, j), reward) for i, p in enumerate(first) for j, q in enumerate(second))

    return (0, 0), lambda cars: range(-min(5, cars[1]), min(5, cars[0]) + 1), outcomes


def build_ratio(cls, rules, **options):
    """The model, and the time to build it over that of calling the rules in each of its states."""
    built = []
    taken, (_, actions, outcomes) = (
        seconds(lambda: built.append(cls.from_rules(*rules, **options))),
        rules,
    )

    def bare_loop():
        for state in built[0].states:
            if cls is TabularMDP:
                for action in actions(state):
                    list(outcomes(state, action))
            elif sides := actions(state):
                for first in sides[0]:
                    for second in sides[1]:
                        list(outcomes(state, first, second))

    return built[0], taken / seconds(bare_loop)


@numba.njit
def _value_iteration(first, offsets, successors, chances, rewards, signs, values, change):
    """In place, until no value changes by more."""
    while True:
        largest = 0.0
        for s in range(len(signs) - 1, -1, -1):
            best = -np.inf
            for pair in range(first[s], first[s + 1]):
                q = rewards[pair]
                for at in range(offsets[pair], offsets[pair + 1]):
                    q += chances[at] * values[successors[at]]
                best = max(best, signs[s] * q)
            largest, values[s] = max(largest, abs(signs[s] * best - values[s])), signs[s] * best
        if largest <= change:
            return


def plain_seconds(game, truth):
    """Of the plain iteration, with the loosest of these thresholds that comes within 1e-8 everywhere."""
    (moves, rewards), (first, second) = (
        model_table(game).matrices,
        (m.sum(axis=1) for m in game.legal),
    )
    arrays = (
        np.append(0, (first * second).cumsum()),
        moves.indptr,
        moves.indices,
        moves.data,
        rewards,
    )
    for change in (math.inf, 1e-8, 1e-9, 1e-10):  # The first compiles.
        signs, values = np.where(second > 1, -1.0, 1.0), np.zeros(len(first) + 1)
        taken = seconds(lambda s=signs, v=values, c=change: _value_iteration(*arrays, s, v, c))
        if np.abs(values[:-1] - truth).max() <= 1e-8:
            return taken


def run():
    solve(TabularGame.from_rules(*pig(30)))  # Compiles.
    game, pig_ratio = build_ratio(TabularGame, pig())
    solved = []
    taken = seconds(lambda: solved.append(solve(game)))
    rental, rental_ratio = build_ratio(TabularMDP, car_rental(), gamma=0.9)
    bold, gambler_ratio = build_ratio(TabularMDP, gambler(goal=1000))
    four = TabularGame.from_open_spiel("connect_four(rows=4,columns=4)")
    published = [
        ["Pig to 100: the first player wins", game.num_states, f"{solved[0].value:.4f}", "0.5306"],
        ["The gambler, from half the goal", bold.num_states, f"{solve(bold).value:.4f}", "0.4"],
        [
            "Car rental, with both lots full",
            rental.num_states,
            f"{solve(rental).values().max():.0f}",
            "637",
        ],
        ["4×4 connect four, from OpenSpiel", four.num_states, f"{solve(four).value:g}", "0"],
    ]
    rows = [
        ("Building Pig: time over a bare loop over its rules", pig_ratio),
        ("… car rental", rental_ratio),
        ("… the gambler, with a goal of 1,000", gambler_ratio),
        ("Solving Pig: seconds", taken),
        (
            "… over a plain compiled value iteration",
            taken / plain_seconds(game, solved[0].values()),
        ),
    ]
    return f"{table(published, ['Task', 'States', '`solve`', 'Known value'])}\n\n{table(rows)}"
