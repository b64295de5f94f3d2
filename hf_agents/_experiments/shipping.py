"""Pickles a run for another process, with the environment ids that are registered in this one."""

import copy
import pickle
import pkgutil
from contextlib import suppress
from typing import Any

import cloudpickle
import gymnasium as gym
import pettingzoo

from hf_agents._experiments.runs import Run, execute, failure

Specs = list[tuple[int, bytes]]  # Pickled specs, each with the position of its registry.


def _registries() -> tuple[dict[str, Any], ...]:
    return gym.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry


def registered() -> Specs:
    """Every registered spec, since a function or an environment may make any other by its id."""
    specs = []
    for position, registry in enumerate(_registries()):
        for spec in list(registry.values()):
            with suppress(Exception):  # Only a run that needs this id should fail for it.
                specs.append((position, cloudpickle.dumps(_self_contained(spec))))
    return specs


def _self_contained(spec: Any) -> Any:
    """A spec whose class is pickled by value if it is from `__main__`, which a worker does not share."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec = copy.copy(spec)
        object.__setattr__(spec, "entry_point", pkgutil.resolve_name(spec.entry_point))
    return spec


def packed(run: Run) -> bytes:
    try:
        return cloudpickle.dumps(run)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"{run.entry.name} on {run.scenario.name} cannot be sent to a worker: {error}. Pass a "
            "function that makes the environment, or use jobs=1."
        ) from None


def execute_packed(run: bytes, specs: Specs) -> dict[str, Any]:
    for position, pickled in specs:
        with suppress(Exception):  # Its module may not be installed here.
            spec = pickle.loads(pickled)
            _registries()[position][spec.id] = spec
    try:
        return execute(pickle.loads(run))
    except Exception as error:
        return failure(f"The worker cannot read this run: {error!r}")
