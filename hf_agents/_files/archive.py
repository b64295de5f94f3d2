"""Writes and reads the saved file: a zip of one JSON manifest and NumPy arrays.

`manifest.json` is strict JSON, with `format`, `version`, `kind` ("Agent", "SelfPlay" or "Policy"),
`content` and `checksum`. A value that JSON lacks is written as an object with one key, a *marker*:

    {"$array": "arrays/3.npy"}    that NumPy member
    {"$tuple": [0, 1]}            a tuple
    {"$float": "nan"}             a float that is not finite
    {"$scalar": ["f4", 0.5]}      a NumPy scalar
    {"$dict": [[0, 1.5]]}         a dict with a key that is not a string, or that starts with `$`

`$OrderedDict`, `$Counter` and `$defaultdict(float)` have the form of `$dict`. Version 1 has no marker
but `$array`, and no checksum, so such a file is refused only if its parts disagree.
"""

import hashlib
import io
import json
import math
import os
import warnings
import zipfile
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from hf_agents._files import paths, version_1
from hf_agents._files.paths import PathLike

File = PathLike | IO[bytes]

FORMAT, VERSION = "hf-agents", 4
MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "manifest.json"

_MAX_DEPTH = 64
_MAX_DTYPE_TEXT = 9000  # NumPy writes longer headers than it will read.
_DICTS: dict[str, Callable[..., dict]] = {
    "$dict": dict,
    "$OrderedDict": OrderedDict,
    "$Counter": lambda items: Counter(dict(items)),
    **{f"$defaultdict({f.__name__})": partial(defaultdict, f) for f in (int, float, list, dict)},
}


def destination(path: PathLike) -> Path:
    """Return where to save. As in Stable-Baselines3, `.zip` is added to a name with no suffix.

    The exception is the name of an existing link, pipe, device or zip, which `read` would open.
    """
    path = paths.expanded(path)
    if path.name in ("", ".."):
        raise ValueError(f"{path} is a folder. Name a file in it, such as {path / 'agent.zip'}.")
    if path.suffix or paths.is_special(path):
        return path
    taken = not path.is_dir() and (path.is_symlink() or zipfile.is_zipfile(path))
    return path if taken else path.with_name(f"{path.name}.zip")


def _is_open(path: File) -> bool:
    if isinstance(path, io.TextIOBase):
        raise TypeError(f"{path} is open for text. Open it in binary mode, 'rb' or 'wb'.")
    return hasattr(path, "read") or hasattr(path, "write")


@contextmanager
def _writing(path: Any) -> Iterator[IO[bytes]]:
    if _is_open(path):
        yield (buffer := io.BytesIO())
        path.write(buffer.getvalue())
        path.flush()
    else:
        with paths.replacing(destination(path)) as file:
            yield file


def _reading(path: Any) -> AbstractContextManager[IO[bytes]]:
    if _is_open(path):
        return nullcontext(path)
    as_named, path = paths.expanded(path), destination(path)
    return (as_named if as_named.is_file() and not os.path.exists(path) else path).open("rb")


def write(path: File, kind: str, content: Mapping[str, Any]) -> None:
    """Save what `read` will return. Anything else is refused, and the old file is left as it was."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return name

    manifest = {"format": FORMAT, "version": VERSION, "kind": kind}
    manifest["content"] = _encode(content, set_aside)
    with (
        _writing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        manifest["checksum"] = _checksum(manifest, archive)
        archive.writestr(_MANIFEST, json.dumps(manifest))
        if excess := _excess(archive):
            raise ValueError(
                f"{path} {excess} It was not saved. Keep a learner's state smaller, and its tables "
                "in NumPy arrays, not lists or dicts."
            )


def _excess(archive: zipfile.ZipFile) -> str | None:
    """Say how the archive exceeds the limits on size, if it does."""
    manifest_bytes = archive.getinfo(_MANIFEST).file_size
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked <= MAX_UNPACKED_BYTES and manifest_bytes <= _MAX_MANIFEST_BYTES:
        return None
    return (
        f"would unpack to {unpacked:,} bytes, past the limit of 4 GiB in all and 64 MiB for the "
        "manifest."
    )


def _checksum(manifest: dict[str, Any], archive: zipfile.ZipFile) -> str:
    """Hash the manifest and each array's CRC, which `zipfile` verifies. Rezipping keeps this."""
    arrays = sorted((m.filename, m.CRC) for m in archive.infolist() if m.filename.endswith(".npy"))
    return hashlib.sha256(f"{json.dumps(manifest)}{arrays}".encode()).hexdigest()


@contextmanager
def refusing_damage(path: File) -> Iterator[None]:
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


def read(path: File, *kinds: str) -> Saved:
    """Return what a file holds, which must be of one of these kinds."""
    with _reading(path) as file:
        with refusing_damage(path):
            archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
            excess = _excess(archive)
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
            is_version_1 = version == 1 and "checksum" not in manifest
            content = json.loads(text, object_hook=_decoder(fetch, is_version_1))["content"]
            if is_version_1:  # It has no other marker, and no checksum.
                version_1.require_consistent(kind, content)
            edited = not is_version_1 and manifest.pop("checksum") != _checksum(manifest, archive)
            return Saved(kind, version, content, edited)


def _encode(value: Any, set_aside: Callable[[np.ndarray], str]) -> Any:
    """Return a value as JSON data. `set_aside` stores an array, and returns its name."""
    simplified: dict[str, str] = {}

    def visit(value: Any, place: tuple[Any, ...]) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$float": str(value)}
        if len(place) > _MAX_DEPTH:
            raise ValueError(
                f"Cannot save {_place_name(place[:4])}, which contains itself or is nested more than "
                f"{_MAX_DEPTH} deep. Flatten it."
            )
        if kind in (list, tuple):
            items = [visit(item, (*place, number)) for number, item in enumerate(value)]
            return items if kind is list else {"$tuple": items}
        if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: visit(item, (*place, key)) for key, item in value.items()}
        if marker := _dict_marker(value):
            return {marker: [[visit(k, place), visit(v, (*place, k))] for k, v in value.items()]}
        if isinstance(value, np.generic) and value.dtype.char in "?bBhHiIlLqQefdU":
            return {"$scalar": [value.dtype.str[1:], visit(value.item(), place)]}
        if kind is np.ndarray and _is_storable(value.dtype):
            return {"$array": set_aside(value)}
        plain = _plain(value, place)
        simplified.setdefault(
            f"{kind.__name__} as a plain {type(plain).__name__}", _place_name(place)
        )
        return visit(plain, place)

    encoded = visit(value, ())
    for change, place in simplified.items():
        warnings.warn(
            f"Loading will return the {change}, at {place}. Convert it in state_dict(), and back "
            "in load_state_dict().",
            stacklevel=4,
        )
    return encoded


def _dict_marker(value: Any) -> str | None:
    if type(value) is defaultdict and value.default_factory in (int, float, list, dict):
        return f"$defaultdict({value.default_factory.__name__})"  # type: ignore[union-attr]
    return f"${type(value).__name__}" if type(value) in (dict, OrderedDict, Counter) else None


def _is_storable(dtype: np.dtype) -> bool:
    return not dtype.hasobject and len(str(dtype.descr)) < _MAX_DTYPE_TEXT


def _plain(value: Any, place: tuple[Any, ...]) -> Any:
    """Convert a value to its base type, since a file cannot name a class without importing it."""
    bases = {dict: dict, list: list, tuple: tuple, str: str.__str__, int: int, float: float}
    for base, convert in bases.items():
        if isinstance(value, base):
            return convert(value)  # type: ignore[operator]
    is_array = isinstance(value, np.ndarray)
    if is_array and _is_storable(value.dtype) and not np.ma.isMaskedArray(value):
        return np.asarray(value)
    what = type(value).__name__ + (f" of {value.dtype.name}" if is_array else "")
    raise TypeError(
        f"Cannot save a {what}, at {_place_name(place)}. A learner's options and state_dict() may hold "
        "only dicts, lists, tuples, strings, numbers, None and NumPy arrays of numbers."
    )


def _place_name(place: tuple[Any, ...]) -> str:
    return "content" + "".join(f"[{part!r}]" for part in place)


def _decoder(fetch: Callable[[str], np.ndarray], arrays_only: bool) -> Callable[[dict], Any]:
    """Return an `object_hook` for `json`, which undoes `_encode`."""
    markers: dict[str, Callable[[Any], Any]] = {"$array": fetch}
    if not arrays_only:
        markers |= {"$float": float, "$tuple": tuple, "$scalar": _scalar, **_DICTS}

    def decode(found: dict[str, Any]) -> Any:
        if len(found) == 1 and (marker := next(iter(found))) in markers:
            return markers[marker](found[marker])
        return found

    return decode


def _scalar(saved: list[Any]) -> np.generic:
    dtype, value = saved
    return np.dtype(dtype).type(value)
