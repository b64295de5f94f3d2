"""Makes an environment from an id, a recipe or a model, and picks its adapter."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from pettingzoo.utils import aec_to_parallel

from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.environments.game_adapters import (
    ParallelAdapter,
    TurnAdapter,
    refuse_hidden_information,
)
from hf_agents._sources.environments.vector_adapters import GymVectorAdapter, SB3VectorAdapter
from hf_envs._environments import model_of, play
from hf_envs._inputs import as_horizon, as_number
from hf_envs._models import TabularModel
from hf_envs._sub_envs import is_a


def is_game(env: Any) -> bool:
    return isinstance(env, pettingzoo.AECEnv | pettingzoo.ParallelEnv)


@dataclass(frozen=True)
class EnvRecipe:
    """An id with its options. It can be passed in place of an environment, and is saved with agents.

    `stretch` slows a known model down, as `TabularMDP.stretch` does.
    """

    id: str
    options: Mapping[str, Any] = field(default_factory=dict)
    stretch: float | None = None

    def make(self, **options: Any) -> Any:
        """The environment, with any further options."""
        options = {**self.options, **options}
        env = _make_by_id(self.id.strip(), options)
        if self.stretch is None:
            return env
        if (model := model_of(env)) is None:
            raise ValueError(f"Only an environment with a known model can be stretched, not {env}.")
        return play(model.stretch(as_number(self.stretch, "stretch")), options.get("render_mode"))


def make_env(env: Any) -> Any:
    """An environment from an id in any letter case, a recipe, a model, or itself."""
    if isinstance(env, TabularModel):
        return play(env)
    env = EnvRecipe(env) if isinstance(env, str) else env
    return env.make() if isinstance(env, EnvRecipe) else env


def _make_by_id(name: str, options: dict[str, Any]) -> Any:
    refuse_hidden_information(name)
    registries = {
        "gymnasium": gym.registry,
        "parallel": pettingzoo.parallel_registry,
        "aec": pettingzoo.aec_registry,
    }
    spellings = name.lower(), name.lower().replace("_v", "-v")
    found = [
        (known != name, library, known)
        for library, registry in registries.items()
        for known in registry
        if known.lower() in spellings
    ]
    library: Any
    _, library, name = min(found, key=lambda match: match[0], default=(True, "gymnasium", name))
    if options.get("max_episode_steps") is not None:  # Gymnasium insists on an int.
        options = {**options, "max_episode_steps": as_horizon(options["max_episode_steps"])}
    try:
        if library == "gymnasium":
            return gym.make(name, **options)
        return pettingzoo.make(library, name, **options)
    except (gym.error.Error, PettingZooRegistryError, ImportError) as error:
        known = [known for registry in registries.values() for known in registry]
        nearest = difflib.get_close_matches(name, known, 1)
        hint = f" The nearest id is {nearest[0]}." if nearest and nearest[0] != name else ""
        if (
            isinstance(error, gym.error.NameNotFound | gym.error.NamespaceNotFound)
            and ":" not in name
        ):
            hint += f" If a package registers it, import that first, or write module:{name}."
        raise ValueError(
            f"Cannot make the environment {name!r}: {error}{hint} For all ids, see "
            "gymnasium.pprint_registry() and pettingzoo.pprint_registry()."
        ) from None
    except (TypeError, KeyError) as error:
        raise ValueError(f"{name} does not take the options {options}: {error}") from None


def adapter_for(env: Any) -> Adapter:
    if isinstance(env, gym.Env):
        return GymAdapter(env)
    if isinstance(env, gym.vector.VectorEnv):
        return GymVectorAdapter(env)
    if is_a(env, "VecEnv"):
        return SB3VectorAdapter(env)
    if isinstance(env, pettingzoo.ParallelEnv):
        return ParallelAdapter(env)
    if isinstance(env, pettingzoo.AECEnv):
        # Taken in turns, a simultaneous game would let the second player answer the first.
        simultaneous = env.metadata.get("is_parallelizable")
        return ParallelAdapter(aec_to_parallel(env)) if simultaneous else TurnAdapter(env)
    raise TypeError(f"Expected a Gymnasium or PettingZoo environment, or its id, not {env!r}.")
