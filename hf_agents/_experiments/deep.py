"""Stable-Baselines3's own PPO and DQN, as entries in a comparison."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._core.objectives import Objective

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
    horizon: int | None,
    seed: int,
    as_table: bool,
    checkpoints: Iterator[tuple[int | None, int | None]],
    report: Callable[[int, int, float, Callable[[], list[Any]]], None],
) -> None:
    """Train with the library's defaults, and `report` at each checkpoint."""
    import stable_baselines3
    import torch

    assert horizon is not None
    torch.set_num_threads(1)  # Results must not depend on the workers.
    network = (
        "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    )
    algorithm = getattr(stable_baselines3, name.upper())
    model = algorithm(
        network, gym.wrappers.TimeLimit(env, horizon), seed=seed, device="cpu", **options
    )
    due = list(checkpoints)
    most_steps, most_episodes = due[-1]
    episodes, reward, schedule = 0, 0.0, vars(model).get("exploration_schedule", float)

    def policies() -> list[Any]:
        if not as_table:
            return [model]
        states, actions = (int(space.n) for space in (model.observation_space, model.action_space))
        return [np.eye(actions)[model.predict(np.arange(states), deterministic=True)[0]]]

    def on_step(variables: dict[str, Any], _: Any) -> bool:
        nonlocal episodes, reward
        episodes += int(variables["dones"][0])
        reward += float(variables["rewards"][0])
        if name == "dqn" and most_episodes:  # It explores less as the budget is used up.
            remaining = 1 - (episodes + 1) / most_episodes
            model.exploration_schedule = lambda _: schedule(remaining)
        steps_due, episodes_due = due[0]
        if model.num_timesteps == steps_due or episodes == episodes_due:
            report(episodes, model.num_timesteps, reward, policies)
            del due[0]
        return bool(due) and model.num_timesteps != most_steps

    model.learn(most_steps or (most_episodes or 0) * horizon, callback=on_step)
