"""The built-in tasks whose states have components. They keep no table, so they may be of any size."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hf_envs._inputs import as_choice, as_count, as_fraction


class EventEnv(gym.Env, ABC):
    """At each step some independent events happen or not, and they decide the next state.

    The rules take arrays whose last axis runs over the components or the events, so that they also
    give the exact distribution of many states at once. An episode starts in any state, at random.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    _state: np.ndarray

    @abstractmethod
    def chances(self, states: np.ndarray, action: Any) -> np.ndarray:
        """The probability of each event."""

    @abstractmethod
    def outcome(
        self, states: np.ndarray, action: Any, events: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next state and the reward."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        space: Any = self.observation_space
        self._state = self.np_random.integers(getattr(space, "nvec", 2), size=space.shape)
        return self._state.astype(space.dtype), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        chances = self.chances(self._state, action)
        events = self.np_random.random(len(chances)) < chances
        self._state, reward = self.outcome(self._state, action, events)
        return self._state.astype(self.observation_space.dtype), float(reward), False, False, {}

    def render(self) -> Any:
        return " ".join(map(str, self._state)) if self.render_mode == "ansi" else None


class SysAdmin(EventEnv):
    """A network of machines, each up (1) or down (0) (Guestrin, Koller & Parr, 2001).

    Action i reboots machine i, which is then up, and the last action does nothing. A step pays 1 for
    each machine that is up, less 1/2 for a reboot. A machine that is down recovers by itself with the
    probability `recovery`. One that is up fails with the probability `failure`, plus `contagion` times
    the share of its neighbours that are down. In a star, machine 0 is the hub.
    """

    def __init__(
        self,
        size: int = 10,
        topology: str = "ring",
        failure: float = 0.03,
        contagion: float = 0.25,
        recovery: float = 0.05,
        render_mode: str | None = None,
    ) -> None:
        machines = np.arange(size := as_count(size, "size", 2))
        if as_choice(topology, "topology", ("ring", "star")) == "ring":
            links = np.isin((machines - machines[:, None]) % size, (1, size - 1))
        else:
            links = (machines == 0) != (machines[:, None] == 0)
        self._threats = as_fraction(contagion, "contagion") * links / links.sum(axis=0)
        self._failure = as_fraction(failure, "failure")
        self._recovery = as_fraction(recovery, "recovery")
        self.observation_space, self.action_space = (
            spaces.MultiBinary(size),
            spaces.Discrete(size + 1),
        )
        self.reward_range, self.render_mode = (-0.5, float(size)), render_mode

    def chances(self, states: np.ndarray, action: Any) -> np.ndarray:
        """Event i is that machine i is up after the step."""
        chances = np.where(states, 1 - self._failure - (1 - states) @ self._threats, self._recovery)
        chances[..., int(action) : int(action) + 1] = 1
        return chances.clip(0)

    def outcome(
        self, states: np.ndarray, action: Any, events: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return events.astype(np.int64), states.sum(axis=-1) - 0.5 * (action < states.shape[-1])


class QueueNetwork(EventEnv):
    """Four queues and two servers (Rybko & Stolyar, 1992), each with room for `capacity` jobs.

    Jobs arrive at queues 0 and 2, move on to queues 1 and 3, and then leave. The first server takes
    queue 0 (action 0) or 3 (action 1), and the second takes queue 2 or 1. A job waits while the next
    queue is full. A step costs 1 for each job in the network, and 10 for each that is turned away.
    """

    _SERVICE = np.array([0.8, 0.5, 0.8, 0.5])

    def __init__(
        self, capacity: int = 5, arrival: float = 0.25, render_mode: str | None = None
    ) -> None:
        self._capacity, self._arrival = (
            as_count(capacity, "capacity"),
            as_fraction(arrival, "arrival"),
        )
        self.observation_space = spaces.MultiDiscrete([self._capacity + 1] * 4)
        self.action_space = spaces.MultiDiscrete([2, 2])
        self.reward_range, self.render_mode = (-4.0 * self._capacity - 20, 0.0), render_mode

    def chances(self, states: np.ndarray, action: Any) -> np.ndarray:
        """The events are a service at each queue, and then the two arrivals."""
        chances = np.full((*states.shape[:-1], 6), self._arrival)
        is_served = [action[0] == 0, action[1] == 1, action[1] == 0, action[0] == 1]
        chances[..., :4] = self._SERVICE * is_served * (states > 0)
        chances[..., 0:4:2] *= states[..., 1::2] < self._capacity
        return chances

    def outcome(
        self, states: np.ndarray, action: Any, events: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        queues = states - events[..., :4] + events[..., [4, 0, 5, 2]]
        turned_away = (queues > self._capacity).sum(axis=-1)
        return np.minimum(queues, self._capacity), -states.sum(axis=-1) - 10 * turned_away
