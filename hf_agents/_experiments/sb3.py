"""Stable-Baselines3's own PPO and DQN, as entries in a comparison."""

import importlib.util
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

NAMES = ("ppo", "dqn")


def require_suited(name: str, env: Any, objective: Objective) -> None:
    if objective.gamma < 1 or objective.step_dependent:
        raise ValueError(
            f"{name} is scored only with no gamma and no step_dependent. Leave it out."
        )
    if importlib.util.find_spec("stable_baselines3") is None:
        raise ValueError(f"{name} needs Stable-Baselines3. Install hf-agents with its [sb3] extra.")
    if not isinstance(env, gym.Env) or objective.horizon is None:
        raise ValueError(f"{name} suits only an episodic Gymnasium environment with a horizon.")
    if name == "dqn" and not isinstance(env.action_space, gym.spaces.Discrete):
        raise ValueError("dqn needs a Discrete action space. Use ppo.")
    if isinstance(env.observation_space, gym.spaces.Tuple):
        raise ValueError(f"{name} cannot read Tuple observations. Wrap them in FlattenObservation.")


def learn(
    env: gym.Env,
    name: str,
    options: dict[str, Any],
    horizon: Any,
    seed: int,
    scorer: ExactScorer | SampledScorer,
    checkpoints: list[Checkpoint],
    on_checkpoint: OnCheckpoint,
) -> None:
    """Train with the library's defaults, until the last of the checkpoints."""
    import stable_baselines3
    import torch

    torch.set_num_threads(1)  # Results must not depend on the workers.
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    network = "MultiInputPolicy" if is_dict else "MlpPolicy"
    env = _Metered(env, scorer.pseudo_regret) if scorer.pseudo_regret else env
    env = gym.wrappers.TimeLimit(env, horizon)
    model = getattr(stable_baselines3, name.upper())(
        network, env, seed=seed, device="cpu", **options
    )
    due = list(checkpoints)
    most_steps, most_episodes = due[-1]
    episodes, reward = 0, 0.0
    schedule: Any = getattr(model, "exploration_schedule", None)

    def policies() -> list[Any]:
        if not scorer.exact:
            return [model]
        states, actions = (int(space.n) for space in (model.observation_space, model.action_space))
        return [np.eye(actions)[model.predict(np.arange(states), deterministic=True)[0]]]

    def on_step(variables: dict[str, Any], _: Any) -> bool:
        nonlocal episodes, reward
        episodes += int(variables["dones"][0])
        reward += float(variables["rewards"][0])
        if schedule and most_episodes:  # DQN explores less as the budget is used up.
            remaining = 1 - (episodes + 1) / most_episodes
            model.exploration_schedule = lambda _: schedule(remaining)
        steps_due, episodes_due = due[0]
        if model.num_timesteps == steps_due or episodes == episodes_due:
            on_checkpoint(episodes, model.num_timesteps, reward, policies)
            del due[0]
        return bool(due) and model.num_timesteps != most_steps

    model.learn(most_steps or (most_episodes or 0) * horizon, callback=on_step)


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
