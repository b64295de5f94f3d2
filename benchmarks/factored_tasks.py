"""Tasks with components, with and without structure, and the exact score of a policy on each."""

import itertools
from functools import cache, partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from scipy import sparse

from hf_agents._core.layout import ActionSets
from hf_agents._policies.policy import policy_table
from hf_envs._catalogue.factored import EventEnv, QueueNetwork, SysAdmin
from hf_envs._spaces import Codec

STEPS = 40


class Stocks(EventEnv):
    """Three sectors of two stocks, each rising or falling. An action buys or sells a sector (Strehl,
    Diuk & Littman, 2007). The first three components say which sectors are held."""

    observation_space, action_space = spaces.MultiBinary(9), spaces.Discrete(4)

    def chances(self, states, action):
        rising = states[..., 3::2] + states[..., 4::2]
        return 0.1 + 0.4 * rising.repeat(2, axis=-1)

    def outcome(self, states, action, events):
        held = states[..., :3] ^ (np.arange(3) == action)
        gains = 2 * (events[..., ::2] * 1 + events[..., 1::2]) - 2
        return np.concatenate([held, events], axis=-1), (held * gains).sum(axis=-1)


class Workshop(EventEnv):
    """Five machines wear out, faster beside a worn one, and earn less as they do. One can be renewed."""

    observation_space, action_space = spaces.MultiDiscrete([4] * 5), spaces.Discrete(6)

    def chances(self, states, action):
        return np.array([0.1, 0.15, 0.2, 0.25, 0.3]) + 0.2 * (np.roll(states, 1, axis=-1) > 1)

    def outcome(self, states, action, events):
        renewed = np.arange(5) == action
        earnings = np.array([1, 0.9, 0.5, 0])[states] * ~renewed @ [3, 1, 2, 1, 2]
        return np.minimum(states + events, 3) * ~renewed, earnings - renewed.sum()


class Shop(EventEnv):
    """Three goods sell at random. A van can bring four of one of them, and stock costs to hold."""

    observation_space, action_space = spaces.MultiDiscrete([9] * 3), spaces.Discrete(4)

    def chances(self, states, action):
        return np.broadcast_to([0.6, 0.4, 0.2] * 2, (*states.shape[:-1], 6))

    def outcome(self, states, action, events):
        sold = np.minimum(events[..., :3] * 1 + events[..., 3:], states)
        stock = np.minimum(states - sold + 4 * (np.arange(3) == action), 8)
        return stock, sold @ [2, 3, 4] - 0.15 * states.sum(axis=-1) - 4 * (action < 3)


class Crossings(EventEnv):
    """Two traffic lights on a main road, each with a side road. A light that changes lets no car by."""

    observation_space = spaces.MultiDiscrete([5, 5, 5, 5, 2, 2])
    action_space = spaces.MultiBinary(2)

    def chances(self, states, action):
        return np.broadcast_to([0.35, 0.15, 0.25], (*states.shape[:-1], 3))

    def outcome(self, states, action, events):
        queues, lights = states[..., :4], states[..., 4:]
        green = np.concatenate([lights == 0, lights == 1], axis=-1) & np.tile(lights == action, 2)
        leaving = green * (queues > 0)
        arriving = np.stack([events[..., 0], leaving[..., 0], events[..., 1], events[..., 2]], -1)
        queues = np.minimum(queues - leaving + arriving, 4)
        return np.concatenate([queues, 0 * lights + action], axis=-1), -queues.sum(axis=-1)


class Switches(EventEnv):
    """Nine switches with no chance. One can be turned on only if the one before it is, which turns that
    one off. A step pays for each that is on, and more for the later ones."""

    observation_space, action_space = spaces.MultiBinary(9), spaces.Discrete(9)

    def chances(self, states, action):
        return np.zeros((*states.shape[:-1], 1))

    def outcome(self, states, action, events):
        works = (states[..., action - 1, None] == 1) | (action == 0)
        turned = (states | (np.arange(9) == action)) & (np.arange(9) != action - 1)
        return np.where(works, turned, states), states @ np.arange(1, 10)


class Digits(EventEnv):
    """A random MDP whose 216 states are cut into three digits that mean nothing."""

    observation_space, action_space = spaces.MultiDiscrete([6] * 3), spaces.Discrete(4)

    def __init__(self):
        rng = np.random.default_rng(0)
        self._successors = rng.integers(6, size=(216, 4, 4, 3))
        self._chances, self._rewards = rng.random((216, 4, 2)), rng.random((216, 4))

    def chances(self, states, action):
        return self._chances[states @ [36, 6, 1], action]

    def outcome(self, states, action, events):
        state = states @ [36, 6, 1]
        return self._successors[state, action, events @ [2, 1]], self._rewards[state, action]


class HiddenShock(SysAdmin):
    """Six machines. A shock that is not observed takes down all that are not being rebooted."""

    def __init__(self):
        super().__init__(6)

    def chances(self, states, action):
        own = super().chances(states, action)
        return np.concatenate([own, np.full((*own.shape[:-1], 1), 0.1)], axis=-1)

    def outcome(self, states, action, events):
        spared = ~events[..., 6:] | (np.arange(6) == action)
        return super().outcome(states, action, events[..., :6] & spared)


class Maze(EventEnv):
    """A grid of x and y with random walls, a small prize in one corner and a large one far from it."""

    observation_space, action_space = spaces.MultiDiscrete([9, 9]), spaces.Discrete(4)
    _MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])

    def __init__(self, slip=0.0, walls=0.25):
        self._slip, self._is_open = slip, np.random.default_rng(0).random((9, 9, 4)) > walls
        self._prizes = np.zeros((9, 9))
        self._prizes[0, 0], self._prizes[6, 7] = 0.1, 1

    def chances(self, states, action):
        return np.full((*states.shape[:-1], 1), self._slip)

    def outcome(self, states, action, events):
        place = tuple(np.moveaxis(states, -1, 0))
        moves = self._is_open[(*place, action)][..., None] & ~events
        return np.clip(states + moves * self._MOVES[action], 0, 8), self._prizes[place]


TUNED = {
    "SysAdmin, a ring of 10": SysAdmin,
    "SysAdmin, a star of 10": partial(SysAdmin, topology="star"),
    "A network of queues": QueueNetwork,
    "Stocks": Stocks,
    "A workshop": Workshop,
    "Switches": Switches,
}
HELD_OUT = {"A shop": Shop, "Two crossings": Crossings}
UNSTRUCTURED = {
    "A random MDP in digits": Digits,
    "A hidden shock": HiddenShock,
    "A maze as x and y": Maze,
    "A slippery maze": partial(Maze, 0.2),
    "A slippery maze with few walls": partial(Maze, 0.2, 0.05),
}
TASKS = TUNED | HELD_OUT | UNSTRUCTURED


def make(name) -> gym.Env:
    return TimeLimit(TASKS[name](), STEPS)


class Exact:
    """A task's whole table, from its rules."""

    def __init__(self, task):
        states, actions = Codec(task.observation_space), Codec(task.action_space, "action")
        self.states = np.array([states.unrank(rank) for rank in range(states.size)], np.int64)
        self._moves, self._rewards = [], []
        for action in map(actions.unrank, range(actions.size)):
            chances = task.chances(self.states, action)[:, None]
            events = np.array(list(itertools.product((False, True), repeat=chances.shape[-1])))
            weights = np.where(events, chances, 1 - chances).prod(axis=-1)
            rows, columns = np.nonzero(weights)
            successors, rewards = task.outcome(self.states[rows], action, events[columns])
            places = rows, np.ravel_multi_index(successors.T, states.radices)
            self._moves.append(
                sparse.csr_array((weights[rows, columns], places), (states.size,) * 2)
            )
            self._rewards.append(np.bincount(rows, weights[rows, columns] * rewards))
        self._moves, self._rewards = sparse.vstack(self._moves).tocsr(), np.array(self._rewards)
        self.best = self._value(lambda q_values, _: q_values.max(axis=0))
        self.random = self._value(lambda q_values, _: q_values.mean(axis=0))

    def _value(self, choose):
        values = np.zeros(len(self.states))
        for step in reversed(range(STEPS)):
            values = choose(self._rewards + (self._moves @ values).reshape(-1, len(values)), step)
        return values.mean()

    def value(self, policy):
        table, size = policy_table(policy), len(self.states)
        rows = np.array([table.state(state) for state in self.states])
        played = table.on(ActionSets.full(size, table.num_actions), rows, lambda: self.states)
        values, chains = np.zeros(size), {}
        for step in reversed(range(STEPS)):
            if (run := played.run_at(step)) not in chains:
                pairs = played.choices[run] * size + np.arange(size)
                chains = {run: (self._rewards.ravel()[pairs], self._moves[pairs])}
            values = chains[run][0] + chains[run][1] @ values
        return values.mean()

    def score(self, policy):
        """From 0 for random play to 1 for the best policy."""
        return (self.value(policy) - self.random) / (self.best - self.random)


@cache
def exact(name):
    return Exact(TASKS[name]())
