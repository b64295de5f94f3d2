"""Decorators that compile functions with Numba ("kernels"), and growable buffers for them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
ULP = 2.0**-52
Index = np.uint64  # Unsigned, so that Numba emits no check for negative indices.


def kernel(function: Function, **options: Any) -> Function:
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy", **options)
    except RuntimeError:  # Neither the installation nor the home folder can hold a cache.
        return numba.njit(function, nogil=True, error_model="numpy", **options)


def inner_kernel(function: Function) -> Function:
    """Compiled inside kernels, and plain Python elsewhere. It compiles faster than a `kernel`."""
    return register_jitable(error_model="numpy")(function)


def inlined_kernel(function: Function) -> Function:
    """A kernel that is always inlined, since calling it would take much of its running time."""
    return kernel(function, forceinline=True)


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
