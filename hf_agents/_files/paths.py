"""Treats paths as other tools do, and writes a file without endangering the old one."""

import errno
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Expand `~` as a shell does, where `~draft.zip` is a plain name unless there is such a user."""
    return Path(os.path.expanduser(os.fsdecode(path)))


def is_special(path: Path) -> bool:
    """Return whether the path is a pipe or a device, which can be written to but not replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole. Any error names `path`."""
    try:
        if is_special(path):
            yield (buffer := io.BytesIO())
            path.write_bytes(buffer.getbuffer())
        else:
            yield from _renamed_over(Path(os.path.realpath(path)))
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def _renamed_over(target: Path) -> Iterator[IO[bytes]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # The draft omits the target's name, which may already be as long as a name can be.
    draft = target.with_name(f".hf-agents-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("x+b") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def names_a_file(name: str) -> bool:
    """Return whether `name` stands for files, and not for an environment's id or a `module:name`."""
    if re.fullmatch(r"[\w.]{2,}:[\w./-]+|.*-v\d+", name):
        return False
    path = expanded(name)
    has_parts = path.is_dir() and any(path.rglob("*.parquet"))
    return bool(re.search(r"\.[a-z]+\d?$|[*?]|/$", name.lower())) or path.is_file() or has_parts
