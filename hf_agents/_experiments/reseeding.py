"""Gives each copy of an environment its own random numbers, even if it ignores the seed of `reset`.

Only a generator that play keeps drawing from is seeded anew, and only after some play. So a layout
that the environment draws once, when it is first needed, is the same in every copy.
"""

import gc
import pickle
import random
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from hf_agents._core.randomness import fresh_seed
from hf_agents._sources.environments.replay import random_script

AnyGenerator = np.random.Generator | np.random.RandomState | random.Random

_PROBING_STEPS = 200


def needs_reseeding(make: Callable[[], Any]) -> bool:
    try:
        return bool(_unseeded_generators(make(), make))
    except Exception:  # If it is the environment's fault, the run reports it.
        return False


def reseeded(make: Callable[[], Any], rng: np.random.Generator) -> Any:
    for generator in _unseeded_generators(env := make(), make):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(fresh_seed(rng)).state
        else:
            generator.seed(fresh_seed(rng))
    return env


def _unseeded_generators(env: Any, make: Callable[[], Any]) -> list[AnyGenerator]:
    """The generators that move on when the same seed is played again, and that no other copy shares."""
    states = {each: pickle.dumps(each) for each in _generators_after_play(env)}
    random_script(_PROBING_STEPS, env)
    moved = [each for each, state in states.items() if pickle.dumps(each) != state]
    shared = _generators_after_play(make()) if moved else []
    return [each for each in moved if each not in shared]


def _generators_after_play(env: Any) -> list[AnyGenerator]:
    """Play at random, and then find all the generators that the environment's objects lead to."""
    random_script(_PROBING_STEPS, env)
    found, seen, waiting = [], set[int](), [env]
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, type | ModuleType):
            continue
        seen.add(id(part))
        if isinstance(part, AnyGenerator):
            found.append(part)
        elif isinstance(part, FunctionType):  # Its globals would lead to everything.
            waiting += part.__closure__ or ()
        else:
            waiting += gc.get_referents(part)
    return found
