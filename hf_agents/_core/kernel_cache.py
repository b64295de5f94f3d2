"""Gives compiled kernels a cache that changes with all the source that can affect them.

Numba notices a change only to a kernel's own file, though its machine code also holds kernels and
constants from other files. So each module's kernels go in a folder that is named by a hash of that
module and of everything that it imports from this project, directly or not.
"""

import hashlib
import importlib.util
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numba
from numba.core.caching import FunctionCache

KEPT_FOLDERS = 80  # Enough for the kernels of a few releases.
_IMPORT = re.compile(rb"^ *(?:from|import) (hf_\w+(?:\.\w+)*)", re.MULTILINE)


@contextmanager
def cache_for(module: str) -> Iterator[None]:
    """Direct the cache of the kernels that are declared in this block."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_folder_of(module))
    try:
        yield
    finally:
        numba.config.CACHE_DIR = usual


@cache
def _folder_of(module: str) -> Path:
    digest = hashlib.sha256(module.encode())
    for name in sorted(dependencies(module)):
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


def dependencies(module: str) -> set[str]:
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
