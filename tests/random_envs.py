"""One random model, as each kind of environment. Each counts its transitions in the model's log."""

from collections import Counter

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from pettingzoo import AECEnv, ParallelEnv

STATES, ACTIONS, LIMIT = 6, 3, 6


class RandomModel:
    """Each state forbids an action, and each of the others has two outcomes."""

    def __init__(self, seed):
        rng, self.log, self.starts = np.random.default_rng(seed), Counter(), [0, 1]
        self.table = {
            state: {
                action: [
                    (0.5, int(to), int(rng.integers(9)) / 8, bool(ends))
                    for to, ends in zip(
                        2 + rng.permutation(STATES - 2), [False, rng.random() < 0.4], strict=False
                    )
                ]
                for action in sorted(rng.permutation(ACTIONS)[:2].tolist())
            }
            for state in range(STATES)
        }

    def mask(self, state):
        return np.isin(range(ACTIONS), list(self.table[state]))

    def step(self, state, action, rng):
        _, to, reward, ends = self.table[state][int(action)][rng.integers(2)]
        self.log[state, int(action), reward, None if ends else to] += 1
        return to, reward, ends


class Walk(gym.Env):
    """It changes its one observation in place, and its mask is a method."""

    observation_space = spaces.Box(0, STATES - 1, (1,), np.int64)
    action_space = spaces.Discrete(ACTIONS)

    def __init__(self, model):
        self.model, self.cell = model, np.zeros(1, np.int64)

    def action_masks(self):
        return self.model.mask(self.cell[0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell[0] = self.np_random.choice(self.model.starts)
        return self.cell, {}

    def step(self, action):
        self.cell[0], reward, ends = self.model.step(int(self.cell[0]), action, self.np_random)
        return self.cell, reward, ends, False, {}


class Native(VectorEnv):
    """Like Gymnasium's own native vectors, it ignores `reset_mask`."""

    num_envs, metadata = 3, {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space, single_action_space = spaces.Discrete(STATES), Walk.action_space

    def __init__(self, model):
        self.model = model

    def _info(self):
        return {"action_mask": np.array([self.model.mask(state) for state in self.states])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.states, self.ended = self.np_random.choice(self.model.starts, 3), np.zeros(3, bool)
        return self.states, self._info()

    def step(self, actions):
        rewards = np.zeros(3)
        for i, state in enumerate(self.states.tolist()):
            self.states[i], rewards[i], self.ended[i] = (
                (self.np_random.choice(self.model.starts), 0, False)
                if self.ended[i]
                else self.model.step(state, actions[i], self.np_random)
            )
        return self.states, rewards, self.ended.copy(), np.zeros(3, bool), self._info()


class _Game:
    """Player a acts in the even states, and b in the odd ones."""

    possible_agents, render_mode = ("a", "b"), None

    def __init__(self, model):
        self.model, self.rng = model, np.random.default_rng(0)

    def observation_space(self, agent):
        return Native.single_observation_space

    def action_space(self, agent):
        return Walk.action_space

    def _begin(self):
        self.at, self.steps, self.agents = int(self.rng.choice(self.model.starts)), 0, ["a", "b"]

    def _infos(self):
        legal = list(self.model.table[self.at])
        return {p: {"admissible_actions": legal if p == self._mover() else []} for p in "ab"}

    def _mover(self):
        return "ab"[self.at % 2]

    def _play(self, action):
        self.at, reward, ends = self.model.step(self.at, action, self.rng)
        self.steps += 1
        flags = (dict.fromkeys("ab", flag) for flag in (ends, self.steps == LIMIT))
        return {"a": reward, "b": -reward}, *flags, self._infos()


class Rounds(_Game, ParallelEnv):
    metadata, max_cycles = {"name": "rounds"}, LIMIT

    def reset(self, seed=None, options=None):
        self._begin()
        return dict.fromkeys("ab", self.at), self._infos()

    def step(self, actions):
        result = self._play(actions[self._mover()])
        return dict.fromkeys("ab", self.at), *result


class Turns(_Game, AECEnv):
    metadata, max_cycles = {"name": "turns"}, LIMIT // 2

    def observe(self, agent):
        return self.at

    def reset(self, seed=None, options=None):
        self._begin()
        self.agent_selection, self.infos = self._mover(), self._infos()

    def step(self, action):
        self.rewards, self.terminations, self.truncations, self.infos = self._play(action)
        self.agent_selection = self._mover()


class Scripted(gym.Env):
    """Shows these observations in turn with these infos, pays `reward(action)`, and then ends."""

    def __init__(self, observations, shown, actions=None, info=None, reward=lambda action: 0.0):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(2)
        self.shown, self.info, self.reward, self.played = shown, info or {}, reward, []

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self.shown[0], self.info

    def step(self, action):
        self.played.append(action)
        self.at += 1
        ends = self.at == len(self.shown)
        return self.shown[self.at - ends], self.reward(action), ends, False, self.info
