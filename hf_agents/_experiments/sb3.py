"""Stable-Baselines3's algorithms, as entries in a comparison."""

import copy
import importlib.util
import inspect
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._core.objectives import Objective
from hf_agents._experiments.scoring import (
    Checkpoint,
    ExactScorer,
    OnCheckpoint,
    PseudoRegret,
    SampledScorer,
)

NAMES = ("ppo", "a2c", "dqn", "sac", "td3", "ddpg")
# A checkpoint is skipped while scoring has played this many steps for each step of training.
_SCORED_PER_TRAINED = 10


def algorithm_named(name: str) -> type:
    if importlib.util.find_spec("stable_baselines3") is None:
        raise ValueError(f"{name} needs Stable-Baselines3. Install hf-agents with its [sb3] extra.")
    return getattr(importlib.import_module("stable_baselines3"), name.upper())


def is_algorithm(cls: Any) -> bool:
    base = sys.modules.get("stable_baselines3.common.base_class")
    return base is not None and isinstance(cls, type) and issubclass(cls, base.BaseAlgorithm)


def require_suited(cls: type, options: dict[str, Any], env: Any, objective: Objective) -> None:
    name = cls.__name__
    if objective.gamma < 1 or objective.step_dependent:
        raise ValueError(
            f"{name} is scored only with no gamma and no step_dependent. Leave it out."
        )
    if not isinstance(env, gym.Env) or objective.horizon is None:
        raise ValueError(
            f"{name} suits only a Gymnasium environment with a horizon. Pass horizon=N."
        )
    if not hasattr(cls, "collect_rollouts"):
        raise ValueError(f"{name} does not learn step by step, so it has no curve. Leave it out.")
    if isinstance(env.observation_space, gym.spaces.Tuple):
        raise ValueError(f"{name} cannot read Tuple observations. Wrap them in FlattenObservation.")
    try:
        _untrained(cls, options, env, None)
    except (AssertionError, NotImplementedError, TypeError) as error:
        raise ValueError(
            f"{name} cannot run: {error}. Change its options, or leave it out."
        ) from None


def _untrained(cls: Any, options: dict[str, Any], env: gym.Env, seed: int | None) -> Any:
    """A model with the library's defaults, and the algorithm's plain network for these observations."""
    kind = "MultiInput" if isinstance(env.observation_space, gym.spaces.Dict) else "Mlp"
    network = next((name for name in cls.policy_aliases if name.startswith(kind)), None)
    own = copy.deepcopy(options)  # Some algorithms write into their `policy_kwargs`.
    return cls(**{"policy": network, "device": "cpu", **own}, env=env, seed=seed)


def learn(
    env: gym.Env,
    cls: type,
    options: dict[str, Any],
    horizon: Any,
    seed: int,
    scorer: ExactScorer | SampledScorer,
    checkpoints: list[Checkpoint],
    on_checkpoint: OnCheckpoint,
) -> None:
    """Train until the last of the checkpoints."""
    import torch
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    torch.set_num_threads(1)  # Results must not depend on the workers.
    env = _Metered(env, scorer.pseudo_regret) if scorer.pseudo_regret else env
    model = _untrained(cls, options, gym.wrappers.TimeLimit(env, horizon), seed)
    due = list(checkpoints)
    most_steps, most_episodes = due[-1]
    episodes, reward = 0, 0.0
    schedule: Any = getattr(model, "exploration_schedule", None)

    def policies() -> list[Any]:
        return [_as_table(model, scorer.model.legal) if isinstance(scorer, ExactScorer) else model]

    def on_step(variables: dict[str, Any], _: Any) -> bool:
        nonlocal episodes, reward
        episodes += int(variables["dones"][0])
        reward += float(variables["rewards"][0])
        if schedule and most_episodes:  # DQN explores less as the budget is used up.
            remaining = 1 - (episodes + 1) / most_episodes
            model.exploration_schedule = lambda _: schedule(remaining)
        steps = model.num_timesteps
        if steps == most_steps or episodes == most_episodes:
            # A rollout that the budget completes is learned from, as it would be outside `compare`.
            return (
                steps == total
                and isinstance(model, OnPolicyAlgorithm)
                and steps % model.n_steps == 0
            )
        if steps == due[0][0] or episodes == due[0][1]:
            del due[0]
            if scorer.steps_played <= _SCORED_PER_TRAINED * steps:
                on_checkpoint(episodes, steps, reward, policies)
        return True

    total = most_steps or (most_episodes or 0) * horizon
    model.learn(total, callback=on_step)
    on_checkpoint(episodes, model.num_timesteps, reward, policies)


def _as_table(model: Any, legal: Any) -> np.ndarray:
    """The network's action in each state of a known model, as probabilities."""
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    masks = {"action_masks": np.array(legal)} if takes_masks else {}
    actions, memory = model.predict(np.arange(len(legal)), deterministic=True, **masks)
    if memory is not None:
        raise ValueError("A recurrent network cannot be scored on a known model. Leave it out.")
    return np.eye(legal.shape[1])[actions]


class _Metered(gym.Wrapper):
    """Adds each step of an environment to a pseudo-regret."""

    def __init__(self, env: gym.Env, meter: PseudoRegret) -> None:
        super().__init__(env)
        self._meter = meter

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        (self._state, info), self._step = self.env.reset(**options), 0
        return self._state, info

    def step(self, action: Any) -> Any:
        self._meter.add(self._state, action, self._step, 1)
        result = self.env.step(action)
        self._state, self._step = result[0], self._step + 1
        return result
