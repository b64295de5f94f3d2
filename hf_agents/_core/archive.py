"""The saved file: a zip of one JSON manifest and NumPy arrays. See docs/saving.md."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core import paths

FORMAT, VERSION = "hf-agents", 2
MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "manifest.json"

PathLike = paths.PathLike


def destination(path: PathLike) -> Path:
    """Where `path` is saved: as in Stable-Baselines3, `.zip` is added if there is no suffix.

    Not so for a link, a pipe, a device or a zip that is already there, which `read` would open.
    """
    path = paths.expanded(path)
    if path.name in ("", ".."):
        raise ValueError(f"{path} is a folder. Name a file in it, such as {path / 'agent.zip'}.")
    if path.suffix or paths.is_special(path):
        return path
    taken = not path.is_dir() and (path.is_symlink() or zipfile.is_zipfile(path))
    return path if taken else path.with_name(f"{path.name}.zip")


def write(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Save nested dicts and lists of JSON values and arrays."""
    arrays: list[np.ndarray] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(
                f"Cannot save a {type(value).__name__}. A learner's options and state_dict() may "
                "hold only dicts, lists, strings, numbers and NumPy arrays of numbers."
            )
        arrays.append(value)
        return {"$array": f"arrays/{len(arrays) - 1}.npy"}

    header = {"format": FORMAT, "version": VERSION, "kind": kind}
    manifest = json.dumps({**header, "content": content}, default=set_aside)
    with (
        paths.replacing(destination(path)) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_MANIFEST, manifest)
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def refusing_damage(path: PathLike) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its content is taken apart."""
    try:
        yield
    except (
        *(ValueError, TypeError, LookupError, AttributeError, AssertionError, EOFError),
        *(MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error),
    ) as error:
        raise ValueError(
            f"{path} is damaged, truncated, or was not saved by hf-agents ({error}). "
            "Load a whole file that save() wrote."
        ) from None


class Saved(NamedTuple):
    kind: str
    version: int
    content: dict[str, Any]


def read(path: PathLike, *kinds: str) -> Saved:
    """What a file holds, which must be of one of `kinds`."""
    given, path = paths.expanded(path), destination(path)
    path = given if given.is_file() and not os.path.exists(path) else path
    with path.open("rb") as file:
        with refusing_damage(path):
            archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
            manifest_bytes = archive.getinfo(_MANIFEST).file_size
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES or manifest_bytes > _MAX_MANIFEST_BYTES:
            raise ValueError(
                f"{path} would unpack to {unpacked:,} bytes, past the limit of 4 GiB in all and "
                "64 MiB for the manifest. It was not loaded."
            )
        with refusing_damage(path):
            text = archive.read(_MANIFEST)
            header = json.loads(text)
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            version, kind = int(header["version"]), str(header["kind"])
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than the {VERSION} that this "
                "hf-agents reads. Upgrade hf-agents to load it."
            )
        if kind not in kinds:
            raise ValueError(f"{path} holds a saved {kind}. Load it with {kind}.load().")
        unread = set(archive.namelist())

        def fetch(value: dict[str, Any]) -> Any:
            if set(value) != {"$array"}:
                return value
            unread.remove(value["$array"])  # Reading one twice would evade the limit on size.
            with archive.open(value["$array"]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        with refusing_damage(path):
            return Saved(kind, version, json.loads(text, object_hook=fetch)["content"])
