"""What is saved about an environment, to make it again and to tell it from another."""

import json
import warnings
from dataclasses import asdict
from typing import Any

import numpy as np

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._sources.environments.fingerprint import describe_env, describe_wrappers
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._environments import plays_own_model
from hf_envs._models import model_table
from hf_envs._spaces import describe_space
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import is_unaltered

Data = dict[str, Any]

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
    plain = not (layers["wrappers"] or isinstance(adapter, VectorAdapter))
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
    """Describe the unwrapped environment and its wrappers.

    For a vector environment, that is its sub-environments, which must all be the same, and then its
    own wrappers.
    """
    if not isinstance(adapter, VectorAdapter) or not (
        sub_envs := ask_sub_envs(adapter.env, describe_env)
    ):
        return describe_env(adapter.env)
    for sub_env in sub_envs[1:]:
        if difference := _sure_difference(sub_envs[0], sub_env):
            raise ValueError(
                "The sub-environments differ, so their samples cannot be pooled. In one "
                f"of them, {difference}. Make them all with the same id and options."
            )
        _warn_of(
            _likely_difference(sub_envs[0], sub_env), "A sub-environment may differ from the first"
        )
    return {**sub_envs[0], "wrappers": sub_envs[0]["wrappers"] + describe_wrappers(adapter.env)}


def require_alike(adapter: VectorAdapter) -> None:
    """Raise if the sub-environments differ."""
    _layers_of(adapter)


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
    """Raise unless samples of the two environments can be pooled, and warn if that is in doubt."""
    for part in ("players", "observation_spaces", "action_spaces"):
        if _without_dtypes(saved[part]) != _without_dtypes(given[part]):
            raise _mismatch(f"its {part.replace('_', ' ')} are {given[part]}, not {saved[part]}")
    old, new = _saved_layers(saved), given["layers"]
    if difference := _sure_difference(old, new):
        raise _mismatch(difference)
    if saved["recipe"] and given["recipe"] and not (old["moments"] and new["moments"]):
        names = [recipe["id"] for recipe in (saved["recipe"], given["recipe"])]
        if len({name.lower().replace("_v", "-v") for name in names}) > 1:
            raise _mismatch(f"it is {names[1]}, not {names[0]}")
    _warn_of(_likely_difference(old, new), "The environment may differ from the one learned in")


def _saved_layers(saved: Data) -> Data:
    """The first release described an environment only if no wrapper altered it."""
    first_release = {"moments": saved["moments"], "spec": saved["spec"], "core": None}
    wrappers: Any = [] if saved["moments"] or saved["spec"] else None
    return saved.get("layers") or {**first_release, "log_moments": None, "wrappers": wrappers}


def _without_dtypes(space: Any) -> Any:
    """A space's description without the dtypes of `Discrete` spaces, which affect no sample."""
    if isinstance(space, dict):
        return {name: _without_dtypes(part) for name, part in space.items() if name != "spelling"}
    return [_without_dtypes(part) for part in space] if space and isinstance(space, list) else space


def _sure_difference(old: Data, new: Data) -> str | None:
    if old["moments"] and new["moments"]:
        same = np.allclose(old["moments"], new["moments"], rtol=1e-7, atol=1e-13)
        if old["log_moments"]:
            same &= np.allclose(old["log_moments"], new["log_moments"], rtol=1e-9, atol=1e-5)
        if not same:
            return "its transitions, rewards or start states differ"
    elif old["spec"] and new["spec"]:
        before, after = ({**s["options"], "id": s["id"]} for s in (old["spec"], new["spec"]))
        if difference := _option_difference("its", before, after):
            return difference
    if old["wrappers"] is None:
        return None
    return _layer_difference(*([w for w in env["wrappers"] if w["rewrites"]] for env in (old, new)))


def _likely_difference(old: Data, new: Data) -> str | None:
    """A difference that may not matter.

    An attribute may have changed during play, and an unknown wrapper may only be recording.
    """
    known = any(old[part] and new[part] for part in ("moments", "spec"))
    if (
        old["core"]
        and not known
        and (difference := _layer_difference([old["core"]], [new["core"]]))
    ):
        return difference
    return None if old["wrappers"] is None else _layer_difference(old["wrappers"], new["wrappers"])


def _layer_difference(old: list[Data], new: list[Data]) -> str | None:
    names = [[layer["name"] for layer in layers] for layers in (old, new)]
    if names[0] != names[1]:
        return f"it is made with {names[1]}, not {names[0]}"
    differences = (
        _option_difference(f"its {before['name']}'s", before["options"], after["options"])
        for before, after in zip(old, new, strict=True)
    )
    return next(filter(None, differences), None)


def _option_difference(whose: str, old: Data, new: Data) -> str | None:
    for name in sorted((old.keys() | new.keys()) - _IGNORED_OPTIONS):
        before, after = old.get(name), new.get(name)
        if all(isinstance(each, dict) and "function" in each for each in (before, after)):
            digests = old[name]["function"], new[name]["function"]
            # Checksums compare only within one version of Python.
            if digests[0].keys() == digests[1].keys() and before != after:
                return f"{whose} {name} is another function"
        elif before != after:
            return f"{whose} {name} is {after!r:.200}, not {before!r:.200}"
    return None


def _warn_of(difference: str | None, warning: str) -> None:
    if difference:
        warnings.warn(
            f"{warning}: {difference}. If that changes how it behaves, no certificate applies.",
            stacklevel=3,
        )


def _mismatch(difference: str) -> ValueError:
    return ValueError(
        f"The environment does not match the one that the agent learned in: {difference}. "
        "Make it with the same id, options and wrappers, or start a new agent."
    )
