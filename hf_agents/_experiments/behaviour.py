"""Digests of what an environment does, by which a comparison's folder tells that it has changed."""

import hashlib
import json
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from hf_agents._experiments.runs import Scenario
from hf_agents._sources.environments.replay import Result, random_play, replay_of

_RANDOM_STEPS = 10_000


def digest_of_random_play(scenario: Scenario) -> str | None:
    return _digest(scenario, lambda env: (each.result for each in random_play(_RANDOM_STEPS, env)))


def digest_of_replay(scenario: Scenario, episodes: list[Any]) -> str | None:
    """A learned policy's episodes reach the rewards that random play does not."""
    return _digest(scenario, partial(replay_of, episodes))


def _digest(scenario: Scenario, play: Callable[[Any], Iterable[Result]]) -> str | None:
    """Return None if the environment does not repeat itself, even with all its generators seeded."""

    def once() -> str:
        hashed, make = hashlib.sha256(), scenario.seeded_maker(np.random.default_rng(0))
        with _global_generators_seeded():
            for result in play(make()):
                text = json.dumps(result, default=float)
                # Machines round differently.
                rounded = json.loads(text, parse_float=lambda each: f"{float(each):.6g}")
                hashed.update(repr(rounded).encode())
        return hashed.hexdigest()[:16]

    try:
        return first if (first := once()) == once() else None
    except Exception:  # If it is the environment's fault, the runs report it.
        return None


@contextmanager
def _global_generators_seeded() -> Iterator[None]:
    pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002
