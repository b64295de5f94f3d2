"""What is saved about an environment, to make it again and to tell it from another."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from hf_agents._boundary.connect import EnvRecipe
from hf_agents._boundary.port import Port
from hf_envs._environments import model_of
from hf_envs._models import TabularModel, model_table
from hf_envs._spaces import describe_space
from hf_envs._wrapping import is_unaltered


def identify(port: Port, source: Any = None) -> dict[str, Any]:
    """`source` is what the environment was made from."""
    source = EnvRecipe(source) if isinstance(source, str) else source
    recipe = asdict(source) if isinstance(source, EnvRecipe) else None
    model = model_of(port.env)
    return {
        "players": list(port.players),
        "observation_spaces": [describe_space(codec.space) for codec in port.observations],
        "action_spaces": [describe_space(codec.space) for codec in port.actions],
        "moments": None if model is None else _moments(model),
        "spec": _as_json(_recipe_of(port.env)),
        "recipe": _as_json(recipe or _recipe_of(port.env)),
    }


def _recipe_of(env: Any) -> dict[str, Any] | None:
    spec = getattr(env, "spec", None) if hasattr(env, "np_random") else None
    if spec is None or not is_unaltered(env):
        return None
    options = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    return {"id": spec.id, "options": {**options, "max_episode_steps": spec.max_episode_steps}}


def _as_json(recipe: dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        return json.loads(json.dumps(recipe))
    except TypeError:
        return None


def _moments(model: TabularModel) -> list[float]:
    """A fingerprint that ignores rounding and the order of outcomes. Saved files rely on it."""
    table = model_table(model).outcomes
    weights = table.probabilities * np.sin(table.pairs + 1.0)
    moved = np.sin(table.successors - table.pairs // model_table(model).width)
    features = moved, table.terminated, table.rewards, table.rewards**2 + table.spreads**2
    start = model.initial @ np.sin(np.arange(model.num_states) + 1.0)
    return [float(start), *(float(weights @ feature) for feature in features)]


def require_same(saved: dict[str, Any], given: dict[str, Any]) -> None:
    """Raise unless samples of the two environments can be pooled, as far as can be told."""
    for part in ("players", "observation_spaces", "action_spaces"):
        if saved[part] != given[part]:
            raise _mismatch(f"its {part.replace('_', ' ')} are {given[part]}, not {saved[part]}")
    if saved["moments"] and given["moments"]:
        if not np.allclose(saved["moments"], given["moments"], rtol=1e-7, atol=1e-13):
            raise _mismatch("its transitions, rewards or start states differ")
    elif saved["spec"] and given["spec"]:
        old, new = (
            {**spec["options"], "id": spec["id"]} for spec in (saved["spec"], given["spec"])
        )
        for name in sorted((old.keys() | new.keys()) - {"max_episode_steps"}):
            if old.get(name) != new.get(name):
                raise _mismatch(f"its {name} is {new.get(name)!r}, not {old.get(name)!r}")
    elif saved["recipe"] and given["recipe"]:
        names = [recipe["id"] for recipe in (saved["recipe"], given["recipe"])]
        if len({name.lower().replace("_v", "-v") for name in names}) > 1:
            raise _mismatch(f"it is {names[1]}, not {names[0]}")


def _mismatch(difference: str) -> ValueError:
    return ValueError(
        f"The environment does not match the one that the agent learned in: {difference}. "
        "Make it with the same id and options, or start a new agent."
    )
