"""Gives each copy of an environment its own random numbers, even if it ignores the seed of `reset`."""

import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from hf_agents._core.randomness import fresh_seed, random_stream
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.replay import without_loggers

AnyGenerator = np.random.Generator | np.random.RandomState | random.Random

_LONGEST_SEARCHED = 1000  # A longer list or dict is a table of data.


def reseeded(make: Callable[[], Any], rng: np.random.Generator) -> Any:
    """Make an environment, and give new seeds to the generators that are its alone.

    Each seed follows from where the generator is held, so that one more generator shifts no other.
    """
    env, seed = make(), fresh_seed(rng)
    if not _generators_in(env):
        return env
    # The first reset may draw a layout for good, which must be the same in every copy.
    adapter = adapter_for(without_loggers(env))
    adapter.seed = 0
    adapter.reset()
    of_another_copy = _generators_in(make()).values()
    for path, generator in _generators_in(env).items():
        if generator not in of_another_copy:
            _seed(generator, fresh_seed(random_stream(seed, path)))
    return env


def _generators_in(env: Any) -> dict[str, AnyGenerator]:
    """The generators that an environment holds, by the path of attributes that leads to each."""
    found, seen, waiting = {}, set[int](), [("env", env)]
    while waiting:
        path, part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType):
            continue
        seen.add(id(part))
        if isinstance(part, AnyGenerator):
            found[path] = part
        elif not isinstance(part, list | tuple | dict):
            attributes = getattr(part, "__dict__", {}).items()
            waiting += [(f"{path}.{name}", each) for name, each in attributes]
        elif len(part) <= _LONGEST_SEARCHED:
            members = enumerate(part.values() if isinstance(part, dict) else part)
            waiting += [(f"{path}.{place}", each) for place, each in members]
    return found


def _seed(generator: AnyGenerator, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
