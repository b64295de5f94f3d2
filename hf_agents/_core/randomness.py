"""Streams of random numbers from a user's seed."""

from typing import Any

import numpy as np

from hf_envs._inputs import as_count


def random_stream(seed: Any, purpose: str) -> np.random.Generator:
    """A separate stream for each purpose, since a shared one would replay samples already counted."""
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([as_count(seed, "seed", 0), *purpose.encode()])


def detached_stream(rng: np.random.Generator) -> np.random.Generator:
    """A stream that leaves `rng` as it is, and never repeats its numbers."""
    bits: Any = rng.bit_generator
    return np.random.default_rng(bits.jumped())


def fresh_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))  # Some environments seed a generator that takes only 32 bits.
