"""What is saved about an environment, to make it again and to tell it from another without play."""

import inspect
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._sources.environments.replay import random_script, require_replayed
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs import AddCost
from hf_envs._environments import is_tabular_env, model_of
from hf_envs._models import TabularModel, model_table
from hf_envs._sub_envs import ask_first_sub_env, ask_sub_envs
from hf_envs._wrapping import is_relabelled, is_unaltered, wrappers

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


@dataclass(frozen=True)
class Identity:
    """Plain data that describes an environment.

    Attributes:
        recipe: The fields of an `EnvRecipe` that makes it again, if one is known.
        spec: The id and the options with which the unwrapped environment was made.
        fingerprint: That of the unwrapped environment's model, if the model is known.
        altered: Whether a wrapper may have changed its rewards, costs, observations or actions.
        relabelled: Whether a wrapper is sure to have changed its observations or actions.
    """

    players: list[str] = field(default_factory=list)
    observation_spaces: list[Data] = field(default_factory=list)
    action_spaces: list[Data] = field(default_factory=list)
    recipe: Data | None = None
    spec: Data | None = None
    fingerprint: list[float] | None = None
    altered: bool = False
    relabelled: bool = False

    @property
    def is_known_model(self) -> bool:
        """Whether the fingerprint covers all that the environment does."""
        return bool(self.fingerprint and not self.altered)


def identify(adapter: Adapter, source: Any = None) -> Identity:
    """Describe an environment. `source` is the id or the recipe that it was made from."""
    source = EnvRecipe(source) if isinstance(source, str) else source
    return replace(
        _described_with_sub_envs(adapter),
        players=list(adapter.players),
        observation_spaces=[codec.describe() for codec in adapter.observations],
        action_spaces=[codec.describe() for codec in adapter.actions],
        recipe=_as_json(asdict(source))
        if isinstance(source, EnvRecipe)
        else recipe_of(adapter.env),
    )


def identify_spaces(index: StateIndex) -> Identity:
    """Describe what an agent knows of its environment if it has only a log."""
    return Identity(
        observation_spaces=[index.codecs[0].describe()],
        action_spaces=[index.actions[0].describe()],
    )


def require_same(saved: Identity, offered: Identity) -> None:
    """Raise if the spaces, the known models, the ids or the options differ."""
    for part in ("players", "observation_spaces", "action_spaces"):
        old, new = getattr(saved, part), getattr(offered, part)
        if without_spelling(old) != without_spelling(new):
            raise ValueError(MISMATCH.format(f"its {part.replace('_', ' ')} are {new}, not {old}"))
    if difference := _difference(saved, offered):
        raise ValueError(MISMATCH.format(difference))
    if saved.recipe and offered.recipe and not (saved.fingerprint and offered.fingerprint):
        old, new = saved.recipe["id"], offered.recipe["id"]
        if old.lower().replace("_v", "-v") != new.lower().replace("_v", "-v"):
            raise ValueError(MISMATCH.format(f"it is {new}, not {old}"))


def require_alike(adapter: Adapter, delta: float = 0.05) -> None:
    """Raise if sub-environments differ. Unless their descriptions settle that, they are played."""
    if not isinstance(adapter, VectorAdapter) or adapter.num_envs == 1:
        return
    env, identity = adapter.env, _described_with_sub_envs(adapter)
    if is_on_screen(env) or (not identity.altered and (identity.fingerprint or identity.spec)):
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


def recipe_of(env: Any) -> Data | None:
    """The id and the options that make this environment again, if it shows them."""
    if is_tabular_env(env) and (recipe := model_table(env.unwrapped.model).recipe):
        return _as_json(recipe)
    spec = getattr(env, "spec", None) if hasattr(type(env), "np_random") else None
    if spec is None or not is_unaltered(env):
        return None
    options = {**_without_rendering(spec.kwargs), "max_episode_steps": spec.max_episode_steps}
    return _as_json({"id": spec.id, "options": options})


def _described_with_sub_envs(adapter: Adapter) -> Identity:
    """Describe the environment, or its sub-environments, whose descriptions must all agree."""
    own = _described(adapter.env)
    sub_envs = ask_sub_envs(adapter.env, _described) if isinstance(adapter, VectorAdapter) else []
    if not sub_envs:
        return own
    for sub_env in sub_envs[1:]:
        if difference := _difference(sub_envs[0], sub_env):
            raise ValueError(_UNLIKE.format(difference))
    return replace(
        sub_envs[0],
        altered=any(each.altered for each in (own, *sub_envs)),
        relabelled=any(each.relabelled for each in (own, *sub_envs)),
    )


def _described(env: Any) -> Identity:
    model, spec = model_of(env.unwrapped), getattr(env.unwrapped, "spec", None)
    options = _without_rendering({**_default_options(env.unwrapped), **spec.kwargs}) if spec else {}
    return Identity(
        spec=spec and {"id": spec.id, "options": {k: _brief(v) for k, v in options.items()}},
        fingerprint=None if model is None else _fingerprint(model),
        altered=not is_unaltered(env) or any(isinstance(w, AddCost) for w in wrappers(env)),
        relabelled=is_relabelled(env),
    )


def _difference(old: Identity, new: Identity) -> str | None:
    if old.fingerprint and new.fingerprint:
        same = np.allclose(old.fingerprint, new.fingerprint, rtol=1e-9, atol=1e-5)
        return None if same else "its transitions, rewards or start states differ"
    if old.spec and new.spec:
        before, after = ({**spec["options"], "id": spec["id"]} for spec in (old.spec, new.spec))
        for name in sorted((before.keys() & after.keys()) - _IGNORED_OPTIONS):
            if before[name] != after[name]:
                return f"its {name} is {after[name]!r:.200}, not {before[name]!r:.200}"
    return None


def _fingerprint(model: TabularModel) -> list[float]:
    """Sums that ignore rounding and the order of outcomes. Saved files hold them.

    They are of logarithms, so that tiny probabilities and rewards show too.
    """
    table = model_table(model).outcomes
    codes = (table.pairs * (table.successors.max() + 1) + table.successors) * 2 + table.terminated
    codes, merged = np.unique(codes, return_inverse=True)
    rewards = np.maximum(table.rewards, 0), np.maximum(-table.rewards, 0)
    spread = table.rewards**2 + table.spreads**2 + np.abs(table.costs) + table.costs / 2
    totals = [np.bincount(merged, table.probabilities * each) for each in (1, *rewards, spread)]
    columns = [(np.arange(len(model.initial)), model.initial), *((codes, t) for t in totals)]
    return [
        float(np.sin(at[size > 0] + 1.0) @ (np.log(size[size > 0]) + 0.1)) for at, size in columns
    ]


def _default_options(core: Any) -> Data:
    parameters = inspect.signature(type(core)).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _without_rendering(options: Mapping[str, Any]) -> Data:
    return {name: value for name, value in options.items() if name != "render_mode"}


def without_spelling(space: Any) -> Any:
    """A space's description without what affects no sample, such as the dtype of a `Discrete`."""
    if isinstance(space, dict):
        return {name: without_spelling(part) for name, part in space.items() if name != "spelling"}
    return (
        [without_spelling(part) for part in space] if space and isinstance(space, list) else space
    )


def _as_json(recipe: Data) -> Data | None:
    try:
        return json.loads(json.dumps(recipe))
    except TypeError:
        return None


def _brief(option: Any) -> Any:
    """An option as JSON data, or as a checksum if it is long enough to swell the saved file."""
    text = repr(data := _comparable(option))
    return data if len(text) < 100_000 else f"table {zlib.crc32(text.encode())}"


def _comparable(value: Any) -> Any:
    """`value` as JSON data. What cannot be compared across processes becomes the name of its type."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > 1000 and value.dtype != object:
            return f"array {zlib.crc32(value.tobytes())}"
        return _comparable(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): _comparable(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(part) for part in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return (
        value if value is None or type(value) in (bool, int, float, str) else type(value).__name__
    )
