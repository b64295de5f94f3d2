"""Continuous tasks with noise, odd units and continuous actions, each with a fair controller."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit


def unbounded(size):
    return spaces.Box(-np.inf, np.inf, (size,), np.float64)


class Task(gym.Env):
    """A subclass gives `start`, `move` and `controller`. By default the state is the observation."""

    steps = 100

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start(self.np_random)
        return self.shown(), {}

    def step(self, action):
        self.state, reward, terminated = self.move(self.state, action, self.np_random)
        return self.shown(), float(reward), bool(terminated), False, {}

    def shown(self):
        return self.state.copy()


class Disguised(Task):
    """One of Gymnasium's tasks in odd units, with jolts to its state and two coordinates of noise."""

    def __init__(self, name, jolt):
        self._inner, self._jolt = gym.make(name).unwrapped, np.array(jolt)
        self.steps, size = gym.spec(name).max_episode_steps, self._inner.observation_space.shape[0]
        self._units = np.geomspace(1e-3, 1e3, size)
        self.observation_space, self.action_space = unbounded(size + 2), self._inner.action_space

    def start(self, rng):
        return self._inner.reset(seed=int(rng.integers(2**31)))[0]

    def move(self, state, action, rng):
        self._inner.state = self._inner.state + self._jolt * rng.standard_normal(len(self._jolt))
        return self._inner.step(action)[:3]

    def shown(self):
        return np.r_[self.state * self._units + 7, 50 * self.np_random.standard_normal(2)]


class JoltedPole(Disguised):
    def __init__(self):
        super().__init__("CartPole-v1", [0, 0.02, 0, 0.03])

    def controller(self):
        return int(self.state @ [0.1, 0.3, 3, 1] > 0)


class JoltedPendulum(Disguised):
    def __init__(self):
        super().__init__("Pendulum-v1", [0, 0.08])

    def controller(self):
        cosine, sine, speed = self.state
        if cosine > 0.85:
            return np.clip([-10 * sine - 2 * speed], -2, 2)
        energy = speed**2 / 2 + 15 * (cosine - 1)
        return np.clip([-speed * energy], -2, 2)


class Puddles(Task):
    """Cross a square to its far corner in noisy steps, around a costly puddle."""

    observation_space, action_space = spaces.Box(0, 1, (2,), np.float64), spaces.Discrete(4)
    steps = 200

    def start(self, rng):
        return rng.uniform(0, 0.3, 2)

    def move(self, state, action, rng):
        direction = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[action]
        state = np.clip(state + 0.05 * direction + rng.normal(0, 0.01, 2), 0, 1)
        depth = max(0.25 - np.linalg.norm(state - 0.5), 0)
        return state, -1 - 100 * depth, state.sum() > 1.85

    def controller(self):
        x, y = self.state
        return int(x > 0.9) if x > y else int(y < 0.9)


class Masses(Task):
    """Bring a mass to rest at the origin, in each of some dimensions. At most three can be pushed."""

    steps = 60

    def __init__(self, dimensions=2):
        self._size = dimensions
        self.observation_space = unbounded(2 * dimensions)
        self.action_space = spaces.Box(-5, 5, (min(dimensions, 3),))

    def start(self, rng):
        return np.r_[rng.uniform(-1, 1, self._size), np.zeros(self._size)]

    def move(self, state, action, rng):
        positions, speeds = np.split(state, 2)
        # Each further mass hangs on one of the first three by a damped spring.
        pulls = 4 * (positions[: max(self._size - 3, 0)] - positions[3:]) - 2 * speeds[3:]
        speeds = 0.97 * speeds + 0.1 * np.r_[action / 2.5, pulls] + rng.normal(0, 0.02, self._size)
        positions = np.clip(positions + 0.1 * speeds, -3, 3)
        return np.r_[positions, speeds], -np.linalg.norm(positions), False

    def controller(self):
        positions, speeds = np.split(self.state, 2)
        return np.clip(-25 * positions - 12 * speeds, -5, 5)[:3]


class Heater(Task):
    """Keep a room at 21 degrees while someone is in, and save power while nobody is."""

    observation_space = spaces.Dict(
        kelvin=spaces.Box(200, 400, (1,), np.float64), home=spaces.Discrete(2)
    )
    action_space = spaces.Box(0, 3000, (1,))

    def start(self, rng):
        return np.array([rng.uniform(283, 295), rng.integers(2)])

    def move(self, state, action, rng):
        kelvin, home = state
        kelvin += action[0] / 1500 - 0.08 * (kelvin - 280) + rng.normal(0, 0.1)
        reward = -home * abs(kelvin - 294) - action[0] / 2000
        return np.array([kelvin, 1 - home if rng.random() < 0.05 else home]), reward, False

    def shown(self):
        return {"kelvin": self.state[:1].copy(), "home": int(self.state[1])}

    def controller(self):
        kelvin, home = self.state
        wanted = 294 if home else 287
        return np.clip([1500 * (wanted - kelvin + 0.08 * (kelvin - 280))], 0, 3000)


class Boat(Task):
    """Steer across a current to a jetty, with a rudder that turns the boat slowly."""

    observation_space, action_space, steps = unbounded(3), spaces.Discrete(3), 150

    def start(self, rng):
        return np.array([0, rng.uniform(-300, 300), rng.uniform(-0.5, 0.5)])

    def move(self, state, action, rng):
        across, along, heading = state
        heading = np.clip(heading + 0.1 * (action - 1) + rng.normal(0, 0.02), -1.5, 1.5)
        across += 20 * np.cos(heading)
        along += 20 * np.sin(heading) + 10 * np.sin(np.pi * across / 1000)
        landed = across >= 1000
        return np.array([across, along, heading]), landed * (100 - abs(along) / 3) - 0.2, landed

    def controller(self):
        across, along, heading = self.state
        wanted = -np.arcsin(np.clip(along / 200 + np.sin(np.pi * across / 1000) / 2, -0.8, 0.8))
        return 1 + int(np.clip(np.round((wanted - heading) / 0.1), -1, 1))


class Reservoir(Task):
    """Release water to meet a demand, without running dry or overflowing. The inflow is random."""

    observation_space, action_space, steps = unbounded(2), spaces.Box(0, 2e6, (1,)), 52

    def start(self, rng):
        return np.array([rng.uniform(2e6, 8e6), 1e6])

    def move(self, state, action, rng):
        stock, inflow = state
        released = min(action[0], stock)
        stock += inflow - released
        reward = -(max(1 - released / 1e6, 0) ** 2) - 3 * max(stock - 1e7, 0) / 1e6
        inflow = max(3e5 + 0.7 * inflow + rng.normal(0, 3e5), 0)
        return np.array([min(stock, 1e7), inflow]), reward, False

    def controller(self):
        stock, _ = self.state
        return np.array([2e6 if stock > 7e6 else 1e6 if stock > 2e6 else 7.5e5])


TUNED = {
    "CartPole with jolts, odd units and noise": (JoltedPole, 3000),
    "Puddles": (Puddles, 3000),
    "A mass in a plane": (Masses, 2000),
    "A heater, with a discrete part": (Heater, 2000),
}
HELD_OUT = {
    "Pendulum with jolts, odd units and noise": (JoltedPendulum, 2000),
    "A boat": (Boat, 2000),
    "A reservoir": (Reservoir, 2000),
}


def limited(task):
    return TimeLimit(task, task.steps)
