"""Families of tasks that differ in kind, and their logs. The truth is computed in plain NumPy."""

import functools
import itertools

import gymnasium as gym
import numpy as np

from benchmarks.logged_tasks import Task


class Family:
    """`outcomes(state, action)` lists (chance, successor or None, reward). States count from 0."""

    def __init__(self, states, actions, outcomes, start, gamma, cut, noise=0.0, legal=None):
        listed = [list(outcomes(s, a)) for s in range(states) for a in range(actions)]
        table = np.zeros((len(listed), max(map(len, listed)), 3))
        for row, own in zip(table, listed, strict=True):
            row[: len(own)] = [(p, -1 if s is None else s, r) for p, s, r in own]
        self.chances, successors, self.rewards = table.T.swapaxes(1, 2).reshape(
            3, states, actions, -1
        )
        self.successors, self.gamma, self.cut, self.noise = (
            successors.astype(int),
            gamma,
            cut,
            noise,
        )
        self.start = np.eye(1, states, start)[0] if np.isscalar(start) else np.asarray(start)
        self.legal = np.ones((states, actions)) if legal is None else np.asarray(legal, float)
        self.reward_range = self.rewards.min() - noise, self.rewards.max() + noise
        self.q = self.q_values(lambda q: np.where(self.legal, q, -np.inf).max(axis=1))
        self.best = self.greedy(self.q)

    def q_values(self, value_of):
        values = np.zeros(len(self.start) + 1)
        while True:
            q = (self.chances * (self.rewards + self.gamma * values[self.successors])).sum(axis=2)
            if np.abs((new := value_of(q)) - values[:-1]).max() < 1e-8:
                return q
            values[:-1] = new

    def greedy(self, q):
        return np.eye(q.shape[1])[np.where(self.legal, q, -np.inf).argmax(axis=1)]

    def value(self, policy):
        return self.start @ (self.q_values(lambda q: (policy * q).sum(axis=1)) * policy).sum(axis=1)

    def behaviour(self, kind):
        uniform = self.legal / self.legal.sum(axis=1, keepdims=True)
        leaning = {"good": self.best, "random": uniform, "poor": self.greedy(-self.q)}[kind]
        return uniform + (0.6 if kind == "good" else 0.3) * (leaning - uniform)

    def log(self, policy, episodes, rng):
        def drawn(chances):
            totals = chances.cumsum(axis=1)
            return (totals <= rng.random((len(chances), 1)) * totals[:, -1:]).sum(axis=1)

        running, states = np.arange(episodes), rng.choice(len(self.start), episodes, p=self.start)
        parts = []
        for _ in range(self.cut):
            actions = drawn(policy[states])
            at = states, actions, drawn(self.chances[states, actions])
            after, rewards = self.successors[at], self.rewards[at]
            rewards = rewards + self.noise * rng.uniform(-1, 1, len(states))
            parts.append((running, states, actions, rewards, after, after < 0))
            running, states = running[after >= 0], after[after >= 0]
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        order = columns[0].argsort(kind="stable")
        names = "episode", "state", "action", "reward", "next_state", "terminated"
        return {name: column[order] for name, column in zip(names, columns, strict=True)}

    def table(self, agent):
        return np.eye(self.q.shape[1])[agent.predict(np.arange(len(self.start)))[0]]


def distant_goal(rng):
    task = Task(int(rng.integers(2**31)))

    def outcomes(s, a):
        for after in np.flatnonzero(task.chances[s, a]):
            ends = after == task.goal
            yield task.chances[s, a, after], None if ends else after, float(ends)

    return Family(50, 4, outcomes, 0, 0.95, 50)


def rooms(rng, side=7):
    """Three rooms, joined by a jump that works only in their corners. The last holds the prizes."""
    cells, moves = side * side, [(0, -1), (0, 1), (-1, 0), (1, 0)]
    prizes = dict(zip(rng.choice(cells, 3) + cells * np.arange(3), (4, 6, 100), strict=True))

    def outcomes(s, a):
        room, (row, column) = s // cells, divmod(s % cells, side)
        if a < 4:
            for b, (down, across) in enumerate(moves):
                cell = min(max(row + down, 0), side - 1) * side + min(
                    max(column + across, 0), side - 1
                )
                yield (
                    0.79 if a == b else 0.07,
                    room * cells + cell,
                    prizes.get(room * cells + cell, 0),
                )
        elif row in (0, side - 1) and column in (0, side - 1) and a - 4 != room:
            yield from ((0.7 / 7, (a - 4) * cells + cell, 0) for cell in range(3, cells, 7))
            yield from ((0.3 / 7, cell, 0) for cell in range(10, 3 * cells, 21))
        else:
            yield 1, s, 0

    return Family(3 * cells, 7, outcomes, side + 2, 0.95, 1000)


@functools.cache
def _board_game():
    lines = [*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, [0, 4, 8], [2, 4, 6]]

    def wins(board, mark):
        return any(all(board[cell] == mark for cell in line) for line in lines)

    def marked(board, cell, mark):
        return board[:cell] + mark + board[cell + 1 :]

    boards = map("".join, itertools.product(" xo", repeat=9))
    boards = [
        b for b in boards if b.count("x") == b.count("o") and not wins(b, "x") and not wins(b, "o")
    ]
    numbers = {board: number for number, board in enumerate(boards)}

    def outcomes(s, a):
        board = marked(boards[s], a, "x")
        if boards[s][a] != " " or wins(board, "x") or " " not in board:
            return [(1, None, -1 if boards[s][a] != " " else wins(board, "x"))]
        replies = [marked(board, cell, "o") for cell in range(9) if board[cell] == " "]
        return [(1 / len(replies), numbers.get(each), -(each not in numbers)) for each in replies]

    legal = [[cell == " " for cell in board] for board in boards]
    return Family(len(boards), 9, outcomes, 0, 0.99, 5, legal=legal)


def board_game(rng):
    """Tic-tac-toe against random replies. An illegal move loses."""
    return _board_game()


def inventory(rng, size=12):
    demands = rng.dirichlet(np.full(7, 3.0))

    def outcomes(s, a):
        stock = min(s + 2 * a, size)
        for demand, chance in enumerate(demands):
            sold = min(demand, stock)
            yield chance, stock - sold, 3 * sold - 2 * a - 2 * (a > 0) - 0.2 * stock

    return Family(size + 1, 5, outcomes, 0, 0.95, 100)


def customers(rng):
    """Five degrees of loyalty, and offers whose effects are small beside the noise."""
    moves = rng.dirichlet(np.full(5, 2.0), (5, 1)) * rng.uniform(0.7, 1.3, (5, 4, 5))
    moves, costs = moves / moves.sum(axis=2, keepdims=True), rng.uniform(0, 0.4, 4)

    def outcomes(s, a):
        return [(chance, after, 10 + after - costs[a]) for after, chance in enumerate(moves[s, a])]

    return Family(5, 4, outcomes, np.full(5, 0.2), 0.9, 100, noise=2)


@functools.cache
def _toy_text(name, gamma, cut, **options):
    env = gym.make(name, **options).unwrapped

    def outcomes(s, a):
        return [(p, None if end else after, reward) for p, after, reward, end in env.P[s][a]]

    return Family(len(env.P), len(env.P[0]), outcomes, env.initial_state_distrib, gamma, cut)


def lake(rng):
    return _toy_text("FrozenLake8x8-v1", 0.99, 200)


def cliff(rng):
    return _toy_text("CliffWalking-v1", 0.95, 200, is_slippery=True)


def taxi(rng):
    return _toy_text("Taxi-v4", 0.95, 200, is_rainy=True)


def adverts(rng):
    """One step: twenty kinds of visitor, ten adverts, and rare clicks."""
    clicks = rng.beta(1, 15, (20, 10))

    def outcomes(s, a):
        return [(clicks[s, a], None, 1), (1 - clicks[s, a], None, 0)]

    return Family(20, 10, outcomes, rng.dirichlet(np.full(20, 2.0)), 0.9, 1)


def machine(rng, size=10):
    """A machine wears until it fails, at a high cost. It can be run, nursed or replaced."""
    wear = rng.uniform(0.15, 0.4)

    def outcomes(s, a):
        if a == 2:
            return [(1, 0, -6)]
        failure, rate = 0.002 * s**2 * (1, 0.4)[a], wear * (1, 0.5)[a]
        pay = (2, 1.4)[a] - 0.1 * s
        worn = (1 - failure) * rate
        return [(failure, 0, -40), (worn, min(s + 1, size - 1), pay), (1 - failure - worn, s, pay)]

    return Family(size, 3, outcomes, 0, 0.97, 200)


def garnet(rng, size=100):
    """A random MDP that pays at every step."""
    successors, chances = (
        rng.integers(size, size=(size, 5, 3)),
        rng.dirichlet(np.ones(3), (size, 5)),
    )
    pay = rng.random((size, 5))

    def outcomes(s, a):
        return [
            (p, after, pay[s, a]) for p, after in zip(chances[s, a], successors[s, a], strict=True)
        ]

    return Family(size, 5, outcomes, 0, 0.9, 50, noise=1)


# Each family's maker, and the episodes in one of its logs.
TUNED = {
    "Distant goal, few episodes": (distant_goal, 50),
    "Distant goal": (distant_goal, 500),
    "Rooms joined by rare jumps": (rooms, 30),
    "A board game": (board_game, 20_000),
    "Inventory": (inventory, 30),
    "Customers": (customers, 30),
    "FrozenLake 8×8": (lake, 500),
    "Slippery cliff": (cliff, 100),
}
HELD_OUT = {
    "Taxi in the rain": (taxi, 500),
    "Adverts": (adverts, 10_000),
    "A wearing machine": (machine, 20),
    "Garnet": (garnet, 100),
}
