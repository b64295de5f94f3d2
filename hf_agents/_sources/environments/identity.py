"""What is saved about an environment, to make it again and to tell it from another."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._sources.environments.fingerprint import describe_env
from hf_agents._sources.environments.replay import random_script, require_replayed
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._environments import plays_own_model
from hf_envs._models import model_table
from hf_envs._spaces import describe_space
from hf_envs._sub_envs import ask_first_sub_env, ask_sub_envs
from hf_envs._wrapping import is_unaltered

Data = dict[str, Any]

MISMATCH = (
    "The environment does not match the one that the agent learned in: {}. "
    "Make it as it was, with the same id, options and wrappers, or start a new agent."
)
_UNLIKE = (
    "The sub-environments differ, so their samples cannot be pooled. In one of them, {}. "
    "Make them all with the same id, options and wrappers."
)
_PROBING_STEPS, _FEWEST_PROBING_STEPS = 4000, 200  # For all sub-environments, and for each.

# These may change without making it another environment.
_IGNORED_OPTIONS = {
    "max_episode_steps",
    "num_envs",
    "vectorization_mode",
    "vector_kwargs",
    "wrappers",
}


def identify(adapter: Adapter, source: Any = None) -> Data:
    """Describe an environment for saving. `source` is the id or recipe that it was made from."""
    source = EnvRecipe(source) if isinstance(source, str) else source
    recipe = asdict(source) if isinstance(source, EnvRecipe) else None
    layers = _layers_of(adapter)
    plain = not (layers["altered"] or isinstance(adapter, VectorAdapter))
    return {
        "players": list(adapter.players),
        "observation_spaces": [describe_space(codec.space) for codec in adapter.observations],
        "action_spaces": [describe_space(codec.space) for codec in adapter.actions],
        "moments": layers["moments"] if plain else None,
        "spec": _as_json(_recipe_of(adapter.env)),
        "recipe": _as_json(recipe or _recipe_of(adapter.env)),
        "layers": layers,
    }


def identify_spaces(index: StateIndex) -> Data:
    """What `identify` returns, for an agent that has only a log and no environment."""
    return {
        "players": [],
        "observation_spaces": [describe_space(index.codecs[0].space)],
        "action_spaces": [describe_space(index.actions[0].space)],
        **dict.fromkeys(("moments", "spec", "recipe", "layers")),
    }


def _layers_of(adapter: Adapter) -> Data:
    """Describe the environment, or the sub-environments, whose descriptions must all agree."""
    own = describe_env(adapter.env)
    if not isinstance(adapter, VectorAdapter) or not (
        sub_envs := ask_sub_envs(adapter.env, describe_env)
    ):
        return own
    for sub_env in sub_envs[1:]:
        if difference := _difference(sub_envs[0], sub_env):
            raise ValueError(_UNLIKE.format(difference))
    return {**sub_envs[0], "altered": any(each["altered"] for each in (own, *sub_envs))}


def require_alike(adapter: Adapter, delta: float = 0.05) -> None:
    """Raise if sub-environments differ. Unless their descriptions settle that, they are played."""
    if not isinstance(adapter, VectorAdapter) or adapter.num_envs == 1:
        return
    env, layers = adapter.env, _layers_of(adapter)
    if is_on_screen(env) or (not layers["altered"] and (layers["moments"] or layers["spec"])):
        return
    steps = max(_PROBING_STEPS // adapter.num_envs, _FEWEST_PROBING_STEPS)
    if script := ask_first_sub_env(env, partial(random_script, steps)):
        ask_sub_envs(env, partial(require_replayed, script, delta / adapter.num_envs, _UNLIKE))
        # The replays have left them all with the same random numbers.
        adapter.seed = int(np.random.default_rng().integers(2**31))
        adapter.reset()


def is_on_screen(env: Any) -> bool:
    """Whether each step is shown in a window, which is far too slow for a check to play in."""
    return getattr(env.unwrapped, "render_mode", None) == "human"


def _recipe_of(env: Any) -> Data | None:
    if plays_own_model(env) and (recipe := model_table(env.unwrapped.model).recipe):
        return recipe
    spec = getattr(env, "spec", None) if hasattr(type(env), "np_random") else None
    if spec is None or not is_unaltered(env):
        return None
    options = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    return {"id": spec.id, "options": {**options, "max_episode_steps": spec.max_episode_steps}}


def _as_json(recipe: Data | None) -> Data | None:
    try:
        return json.loads(json.dumps(recipe))
    except TypeError:
        return None


def require_same(saved: Data, given: Data) -> None:
    """Raise if the spaces, the known models, the ids or the options differ."""
    for part in ("players", "observation_spaces", "action_spaces"):
        if _without_dtypes(saved[part]) != _without_dtypes(given[part]):
            difference = f"its {part.replace('_', ' ')} are {given[part]}, not {saved[part]}"
            raise ValueError(MISMATCH.format(difference))
    old, new = saved["layers"], given["layers"]
    if found := _difference(old, new):
        raise ValueError(MISMATCH.format(found))
    if saved["recipe"] and given["recipe"] and not (old["moments"] and new["moments"]):
        names = [recipe["id"] for recipe in (saved["recipe"], given["recipe"])]
        if len({name.lower().replace("_v", "-v") for name in names}) > 1:
            raise ValueError(MISMATCH.format(f"it is {names[1]}, not {names[0]}"))


def are_known_models(*environments: Data) -> bool:
    """Whether `require_same` sees all that these environments do."""
    return all(each["layers"]["moments"] and not each["layers"]["altered"] for each in environments)


def _without_dtypes(space: Any) -> Any:
    """A space's description without the dtypes of `Discrete` spaces, which affect no sample."""
    if isinstance(space, dict):
        return {name: _without_dtypes(part) for name, part in space.items() if name != "spelling"}
    return [_without_dtypes(part) for part in space] if space and isinstance(space, list) else space


def _difference(old: Data, new: Data) -> str | None:
    if old["moments"] and new["moments"]:
        same = np.allclose(old["moments"], new["moments"], rtol=1e-7, atol=1e-13)
        if old["log_moments"]:
            same &= np.allclose(old["log_moments"], new["log_moments"], rtol=1e-9, atol=1e-5)
        return None if same else "its transitions, rewards or start states differ"
    if old["spec"] and new["spec"]:
        before, after = ({**s["options"], "id": s["id"]} for s in (old["spec"], new["spec"]))
        for name in sorted((before.keys() | after.keys()) - _IGNORED_OPTIONS):
            if before.get(name) != after.get(name):
                return f"its {name} is {after.get(name)!r:.200}, not {before.get(name)!r:.200}"
    return None
