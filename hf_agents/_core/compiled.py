"""Decorators that compile functions with Numba ("kernels"), and growable buffers for them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from hf_agents._core.kernel_cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])
ULP = 2.0**-52
Index = np.uint64  # Unsigned, so that Numba emits no check for negative indices.


# Kernels are called from Python or from each other, so they need no entry point for C.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    try:
        with cache_for(function.__module__):
            return numba.njit(function, cache=True, nogil=True, **_OPTIONS, **options)
    except (
        RuntimeError,
        OSError,
    ):  # Neither the installation nor the home folder can hold a cache.
        return numba.njit(function, nogil=True, **_OPTIONS, **options)


def inner_kernel(function: Function) -> Function:
    """Compiled inside kernels, and plain Python elsewhere. It compiles faster than a `kernel`."""
    return register_jitable(**_OPTIONS)(function)


def inlined_kernel(function: Function) -> Function:
    """An inner kernel whose machine code is inlined, since a call would take much of its time."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel_part(function: Function) -> Function:
    """An inner kernel that is compiled as part of its only caller.

    Numba optimises a callee's code again in each caller above it, so this saves a level of that.
    """
    return numba.njit(function, inline="always", **_OPTIONS)


@inner_kernel
def with_room(buffer: np.ndarray, size: int) -> np.ndarray:
    """`buffer`, or a longer copy of it, with at least `size` elements."""
    if size <= len(buffer):
        return buffer
    longer = np.empty(2 * size, buffer.dtype)
    for i in range(len(buffer)):
        longer[i] = buffer[i]
    return longer


def padded(values: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    """A copy of `values`, truncated or padded with `fill` to `size` elements."""
    result = np.full(size, fill, values.dtype)
    result[: len(values)] = values[:size]
    return result
