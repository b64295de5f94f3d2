"""Decorators that compile functions with Numba ("kernels"), their cache, and growable buffers.

Numba notices a change only to a kernel's own file, though its machine code also holds kernels and
constants from other files. So each module's kernels are cached in a folder that is named by a hash of
that module and of everything that it imports from this project, directly or not.
"""

import hashlib
import importlib.util
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

KEPT_FOLDERS = 80  # Enough for the kernels of a few releases.
_IMPORT = re.compile(rb"^ *(?:from|import) (hf_\w+(?:\.\w+)*)", re.MULTILINE)

Function = TypeVar("Function", bound=Callable[..., Any])
ULP = 2.0**-52  # One unit in the last place of a float near 1.
Index = np.uint64  # Unsigned, so that Numba emits no check for negative indices.


# Kernels are called from Python or from each other, so they need no entry point for C.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


@contextmanager
def _cache_for(module: str) -> Iterator[None]:
    """Direct the cache of the kernels that are declared in this block."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_folder_of(module))
    try:
        yield
    finally:
        numba.config.CACHE_DIR = usual


@cache
def _folder_of(module: str) -> Path:
    digest = hashlib.sha256(module.encode())
    for name in sorted(_dependencies(module)):
        digest.update(_source_of(name))
    folder = _root() / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    return folder


@cache
def _root() -> Path:
    """A folder where Numba would cache for this installation, rid of what was used longest ago."""
    root = Path(FunctionCache(lambda: None).cache_path, "kernels")
    with suppress(FileNotFoundError):  # It is new, or another process is clearing it.
        folders = sorted(root.iterdir(), key=lambda folder: folder.stat().st_mtime)
        for folder in folders[:-KEPT_FOLDERS]:
            shutil.rmtree(folder, ignore_errors=True)
    return root


def _dependencies(module: str) -> set[str]:
    """The module, and all those of this project that it imports, directly or not."""
    found = [module]
    for name in found:
        found += _imports_of(name).difference(found)
    return set(found)


@cache
def _imports_of(module: str) -> set[str]:
    return {name.decode() for name in _IMPORT.findall(_source_of(module))}


@cache
def _source_of(module: str) -> bytes:
    """For a package, this is the source of all its modules."""
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    file = Path(spec.origin)
    files = sorted(file.parent.rglob("*.py")) if spec.submodule_search_locations else [file]
    return b"".join(each.read_bytes() for each in files)


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function on first use, and cache the result on disk."""
    try:
        with _cache_for(function.__module__):
            return numba.njit(function, cache=True, nogil=True, **_OPTIONS, **options)
    except (RuntimeError, OSError):  # There is nowhere to keep a cache.
        return numba.njit(function, nogil=True, **_OPTIONS, **options)


def inner_kernel(function: Function) -> Function:
    """Make a function callable from kernels. From Python it runs uncompiled."""
    return register_jitable(_nrt=True, **_OPTIONS)(function)


def in_place_kernel(function: Function) -> Function:
    """An inner kernel that creates no array, and so is compiled without counting references.

    For a function that takes dozens of arrays, the counting can take as long as a small model's work.
    """
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined_kernel(function: Function) -> Function:
    """An in-place kernel whose machine code is inlined, since a call would take much of its time."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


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
