"""The saved file: a zip of one JSON manifest and NumPy arrays. See docs/saving.md."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_agents._files import paths, version_1
from hf_agents._files.encoding import decoder, encode

FORMAT, VERSION = "hf-agents", 4
MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "manifest.json"

PathLike = paths.PathLike


def destination(path: PathLike) -> Path:
    """Where `path` is saved: as in Stable-Baselines3, `.zip` is added if there is no suffix.

    It is not added to the name of an existing link, pipe, device or zip, which `read` would open.
    """
    path = paths.expanded(path)
    if path.name in ("", ".."):
        raise ValueError(f"{path} is a folder. Name a file in it, such as {path / 'agent.zip'}.")
    if path.suffix or paths.is_special(path):
        return path
    taken = not path.is_dir() and (path.is_symlink() or zipfile.is_zipfile(path))
    return path if taken else path.with_name(f"{path.name}.zip")


def write(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Save what `read` will return. Anything else is refused, and the old file is left as it was."""
    path = destination(path)
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return name

    def require_loadable(manifest_bytes: int, unpacked: int) -> None:
        if excess := _excess(manifest_bytes, unpacked):
            raise ValueError(
                f"{path} {excess} It was not saved. Keep a learner's state smaller, and its tables "
                "in NumPy arrays, not lists or dicts."
            )

    manifest = {"format": FORMAT, "version": VERSION, "kind": kind}
    manifest["content"] = encode(content, set_aside)
    text = json.dumps(manifest)
    require_loadable(len(text), len(text) + sum(array.nbytes for array in arrays.values()))
    with (
        paths.replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        checksum = _checksum(text, archive)
        archive.writestr(_MANIFEST, json.dumps({**manifest, "checksum": checksum}))
        require_loadable(*_sizes(archive))


def _sizes(archive: zipfile.ZipFile) -> tuple[int, int]:
    return archive.getinfo(_MANIFEST).file_size, sum(m.file_size for m in archive.infolist())


def _excess(manifest_bytes: int, unpacked: int) -> str | None:
    if unpacked <= MAX_UNPACKED_BYTES and manifest_bytes <= _MAX_MANIFEST_BYTES:
        return None
    return (
        f"would unpack to {unpacked:,} bytes, past the limit of 4 GiB in all and 64 MiB for the "
        "manifest."
    )


def _checksum(manifest: str, archive: zipfile.ZipFile) -> str:
    """A hash of the manifest and of each array's CRC, which `zipfile` verifies.

    It survives rezipping.
    """
    arrays = sorted((m.filename, m.CRC) for m in archive.infolist() if m.filename.endswith(".npy"))
    return hashlib.sha256(f"{manifest}{arrays}".encode()).hexdigest()


@contextmanager
def refusing_damage(path: PathLike) -> Iterator[None]:
    """Report any error in the block as damage to the file, unless memory ran out."""
    try:
        yield
    except MemoryError as error:  # The file may be sound, and a user might delete a "damaged" one.
        raise ValueError(
            f"{path} needs more memory than is free ({error}). Load it where there is more, or "
            "check that it is the file that save() wrote."
        ) from None
    except Exception as error:  # zipfile, NumPy and Gymnasium each raise many kinds.
        raise ValueError(
            f"{path} is damaged, truncated, or was not saved by hf-agents ({error}). "
            "Load a whole file that save() wrote."
        ) from None


class Saved(NamedTuple):
    kind: str
    version: int
    content: dict[str, Any]
    edited: bool

    def require_unedited(self) -> None:
        """Raise if the checksum failed. Call it last, since other checks give more specific errors."""
        if self.edited:
            raise ValueError("it was edited after it was saved")


def read(path: PathLike, *kinds: str) -> Saved:
    """What a file holds, which must be of one of `kinds`."""
    given, path = paths.expanded(path), destination(path)
    path = given if given.is_file() and not os.path.exists(path) else path
    with path.open("rb") as file:
        with refusing_damage(path):
            archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
            excess = _excess(*_sizes(archive))
        if excess:
            raise ValueError(f"{path} {excess} It was not loaded.")
        with refusing_damage(path):
            text = archive.read(_MANIFEST)
            manifest = json.loads(text)
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            version, kind = manifest["version"], str(manifest["kind"])
            if type(version) is not int or version < 1:
                raise ValueError(f"its version is {version!r}")
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than the {VERSION} that this "
                "hf-agents reads. Upgrade hf-agents to load it."
            )
        if kind not in kinds:
            raise ValueError(f"{path} holds a saved {kind}. Load it with {kind}.load().")
        unread = set(archive.namelist())

        def fetch(name: str) -> np.ndarray:
            unread.remove(name)  # Reading an array twice would evade the limit on size.
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # Its CRC is verified only at its end.
                    raise ValueError(f"{name} is longer than its array")
                return array

        with refusing_damage(path):
            checked = version > 1 or "checksum" in manifest
            edited = checked and manifest.pop("checksum") != _checksum(
                json.dumps(manifest), archive
            )
            content = json.loads(text, object_hook=decoder(fetch, version))["content"]
            if version == 1:
                version_1.require_sound(kind, content)
            return Saved(kind, version, content, edited)
