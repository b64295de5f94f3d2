"""Plays Stable-Baselines3's and Gymnasium's vector environments. No reset becomes a transition."""

import random
import time
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from hf_agents._core.counts import packed_row
from hf_agents._core.layout import END
from hf_agents._drivers.assignment import NO_PAIR, UNLIMITED, Assignment, draw, substitute
from hf_agents._drivers.driver import BATCH_SECONDS, BATCH_STEPS, NO_EPISODE, Driver
from hf_agents._drivers.port import GymPort
from hf_envs._wrapping import time_limit

Seen = tuple[Any, dict[str, Any]]  # An observation with its info.


class Outcome(NamedTuple):
    """One step of one lane."""

    reached: Seen
    reward: float
    terminated: bool
    truncated: bool
    restarted: Seen | None  # Where the lane now stands, if it has reset itself.


def is_sb3_vector(env: Any) -> bool:
    return any(cls.__name__ == "VecEnv" for cls in type(env).__mro__)


class VectorPort(GymPort):
    """Many copies of an environment, called lanes."""

    @property
    def time_limit(self) -> int | None:
        if hasattr(self.env.unwrapped, "envs"):
            limits = [time_limit(lane) for lane in self.env.unwrapped.envs]
        else:  # In other processes only the outermost limit shows.
            names = "_max_episode_steps", "_time_limit"
            shown = [name for name in names if all(self._call("has_wrapper_attr", name))]
            limits = [limit for name in shown for limit in self._call("get_wrapper_attr", name)]
        return min((limit for limit in limits if limit is not None), default=None)

    def _call(self, method: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        raise NotImplementedError

    def step_lanes(self, actions: list[Any]) -> list[Outcome]:
        raise NotImplementedError

    def _split(self, observations: Any) -> list[Any]:
        lanes = self.observations[0].unbatch(observations)
        assert lanes is not None
        return lanes


class SB3VectorPort(VectorPort):
    def _call(self, method: str, *arguments: Any) -> Any:
        return self.env.env_method(method, *arguments)

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        if len(lanes) < self.env.num_envs:
            return self.env.env_method("reset", indices=lanes)
        if self.seed is not None:
            self.env.seed(self._first_seed())
        return list(zip(self._split(self.env.reset()), self.env.unwrapped.reset_infos, strict=True))

    def step_lanes(self, actions: list[Any]) -> list[Outcome]:
        batch = self.actions[0].batch(actions)
        observations, rewards, dones, infos = self.env.step(batch)
        self.last = batch, observations, rewards, dones, infos
        outcomes = []
        for lane, (observation, info) in enumerate(
            zip(self._split(observations), infos, strict=True)
        ):
            if dones[lane]:
                truncated = bool(info.get("TimeLimit.truncated"))
                reached = info["terminal_observation"], info
                fresh = observation, self.env.unwrapped.reset_infos[lane]
                outcomes.append(Outcome(reached, rewards[lane], not truncated, truncated, fresh))
            else:
                outcomes.append(Outcome((observation, info), rewards[lane], False, False, None))
        return outcomes


class GymVectorPort(VectorPort):
    """Ended lanes are reset at once, so NEXT_STEP mode never takes its empty step."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, (env.single_observation_space, env.single_action_space))
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._resets_itself = AutoresetMode(mode) == AutoresetMode.SAME_STEP

    def _call(self, method: str, *arguments: Any) -> Any:
        call = getattr(self.env.unwrapped, "call", None)
        return call(method, *arguments) if call else [False]

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        options = None
        if len(lanes) < self.env.num_envs:
            options = {"reset_mask": np.isin(np.arange(self.env.num_envs), lanes)}
        observations, infos = self.env.reset(seed=self._first_seed(), options=options)
        split = self._split(observations)
        return [(split[lane], _lane_info(infos, lane)) for lane in lanes]

    def step_lanes(self, actions: list[Any]) -> list[Outcome]:
        batch = self.actions[0].batch(actions)
        observations, rewards, terminations, truncations, infos = self.env.step(batch)
        lane_infos = [_lane_info(infos, lane) for lane in range(len(actions))]
        self.last = batch, observations, rewards, terminations | truncations, lane_infos
        outcomes = []
        for lane, seen in enumerate(zip(self._split(observations), lane_infos, strict=True)):
            ending = rewards[lane], terminations[lane], truncations[lane]
            if self._resets_itself and (terminations[lane] or truncations[lane]):
                reached = infos["final_obs"][lane], _lane_info(infos["final_info"], lane)
                outcomes.append(Outcome(reached, *ending, seen))
            else:
                outcomes.append(Outcome(seen, *ending, None))
        return outcomes


def _lane_info(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    return {
        name: _lane_info(value, lane) if isinstance(value, dict) else value[lane]
        for name, value in infos.items()
        if f"_{name}" in infos and infos[f"_{name}"][lane]
    }


class VectorDriver(Driver):
    """All lanes step together, so a plan's limits can be overshot by one step of each."""

    def __init__(self, port: VectorPort, seed: int) -> None:
        super().__init__(port.index, port.horizon)
        self.port = port
        self.lanes = port.env.num_envs
        self._uniform = random.Random(seed).random
        self._states, self._steps = [NO_EPISODE] * self.lanes, [0] * self.lanes

    def position(self) -> tuple[int, int]:
        self.index.require_room(3 * self.lanes)
        if idle := [lane for lane, state in enumerate(self._states) if state == NO_EPISODE]:
            for lane, seen in zip(idle, self.port.reset_lanes(idle), strict=True):
                self._begin(lane, seen)
        return self._states[0], self._steps[0]

    def _begin(self, lane: int, seen: Seen) -> None:
        self._states[lane], self._steps[lane] = self.port._opening(self.port.state_of(*seen)), 0
        self._starts.append(self._states[lane])

    def forget_episodes(self) -> int:
        lanes = zip(self._states, self._steps, strict=True)
        begun = sum(state != NO_EPISODE and step > 0 for state, step in lanes)
        self._states = [NO_EPISODE] * self.lanes
        return begun

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        layout, unrank = self.index.layout, self.port.actions[0].unrank
        steps, deadline = min(steps, BATCH_STEPS), time.monotonic() + BATCH_SECONDS
        while steps > 0 and episodes > 0 and not (assignment.finished or self.interrupted):
            self.position()
            assignment.cover(layout.num_pairs)
            pairs = [self._pick(assignment, lane) for lane in range(self.lanes)]
            self._states = [NO_EPISODE] * self.lanes  # Until the step is known to have worked.
            outcomes = self.port.step_lanes([unrank(layout.joint_actions[pair]) for pair in pairs])
            ended = sum(
                self._follow(lane, pairs[lane], outcome, assignment.last_step)
                for lane, outcome in enumerate(outcomes)
            )
            assignment.advance(self.lanes, ended)
            steps, episodes = steps - self.lanes, episodes - ended
            if time.monotonic() > deadline:
                break

    def _pick(self, assignment: Assignment, lane: int) -> int:
        state, strategy, tried = self._states[lane], assignment.strategy, assignment.tried
        first = self.index.layout.first_pair[state]
        width = self.index.layout.first_pair[state + 1] - first
        pair = first
        if state < assignment.planned_states:
            choice = strategy.choices[strategy.run_at(self._steps[lane]), state]
            pair += draw(int(choice), strategy.mixtures, width, self._uniform())
        if tried[pair] >= assignment.limits[pair]:
            options = tried, first, width
            other = substitute(*options, assignment.patience, assignment.played, self._uniform())
            assignment.spent |= other == NO_PAIR
            if other != NO_PAIR:
                pair = other
            elif state >= assignment.planned_states:
                pair = substitute(*options, UNLIMITED, 0, self._uniform())
        tried[pair] += 1
        return pair

    def _follow(self, lane: int, pair: int, outcome: Outcome, last_step: int) -> bool:
        """Record one lane's step, and return whether its episode ended."""
        state = END if outcome.terminated else self.port.state_of(*outcome.reached)
        self._rows += packed_row(pair, float(outcome.reward), state, 1, self._steps[lane])
        self._steps[lane] += 1
        over = state == END or outcome.truncated
        if not over and self._steps[lane] < last_step:
            self._states[lane] = state
            return False
        self._episodes += 1
        if over and (error := self._early_ending(self._steps[lane], state == END)):
            raise error
        if outcome.restarted is not None:
            self._begin(lane, outcome.restarted)
        return True
