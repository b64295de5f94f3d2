"""The built-in environments and their `hf/...` ids."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import pettingzoo
from pettingzoo.utils import parallel_to_aec

from hf_envs._catalogue import factored, games, mdps
from hf_envs._environments import TabularEnv, play
from hf_envs._inputs import as_discount
from hf_envs._models import TabularModel, with_horizon

_MDPS: dict[str, Callable[..., TabularModel]] = {
    "StayAlive": mdps.stay_alive,
    "RiverSwim": mdps.river_swim,
    "DeepSea": mdps.deep_sea,
    "RandomMDP": mdps.random_mdp,
    "Garnet": mdps.garnet,
    "Inventory": mdps.inventory,
    "SeasonalInventory": mdps.seasonal_inventory,
    "EndlessRiverSwim": mdps.endless_river_swim,
    "Queue": mdps.queue,
    "RemoteCorner": mdps.remote_corner,
}
_GAMES: dict[str, Callable[..., TabularModel]] = {
    "MatrixGame": games.matrix_game,
    "StayAliveDuel": games.stay_alive_duel,
    "Soccer": games.soccer,
    "RandomGame": games.random_game,
    "OpenSpiel": games.open_spiel,
}
_NOISY = ("StayAlive", "RiverSwim")


def make(
    model: str,
    noise: str | None = None,
    render_mode: str | None = None,
    gamma: float = 1.0,
    **options: Any,
) -> Any:
    build = (_MDPS | _GAMES)[model]
    known = [*inspect.signature(build).parameters, "gamma", "noise", "render_mode"]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"{model} has no option {unknown[0]!r}. It takes: {', '.join(known)}.")
    try:
        built = build(**options)
        if (gamma := as_discount(gamma)) < 1:
            finite = "horizon" in options or built.step_dependent
            built = with_horizon(built, built.horizon if finite else None, gamma)
        return play(built if noise is None else built.with_noise(noise), render_mode)
    except MemoryError:
        raise ValueError(
            f"{model} with {options} does not fit in memory. Make it smaller."
        ) from None


make.metadata = TabularEnv.metadata  # type: ignore[attr-defined]  # Gymnasium reads render modes here.


def _make_aec(model: str, **options: Any) -> Any:
    return parallel_to_aec(make(model, **options))


def register() -> None:
    entry_point = f"{__name__}:make"
    for name in _MDPS:
        gym.register(f"hf/{name}-v0", entry_point, kwargs={"model": name})
    for name in _NOISY:
        gym.register(
            f"hf/Noisy{name}-v0", entry_point, kwargs={"model": name, "noise": "bernoulli"}
        )
    for task in (factored.SysAdmin, factored.QueueNetwork):
        gym.register(
            f"hf/{task.__name__}-v0", f"{task.__module__}:{task.__name__}", max_episode_steps=40
        )
    for name in _GAMES:
        pettingzoo.register("parallel", f"hf/{name}-v0", partial(make, name))
        pettingzoo.register("aec", f"hf/{name}-v0", partial(_make_aec, name))
