"""Paths as other tools treat them, and writing a file without endangering the old one."""

import errno
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Expand `~` as a shell does, where `~draft.zip` is a plain name unless there is such a user."""
    return Path(os.path.expanduser(os.fsdecode(path)))


def is_special(path: Path) -> bool:
    """Whether it is a pipe or a device, which can be written to but not replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole. Any error names `path`."""
    try:
        with (_copied_into if is_special(path) else _renamed_over)(path) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def _copied_into(path: Path) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(draft, file)


@contextmanager
def _renamed_over(path: Path) -> Iterator[IO[bytes]]:
    target, old = Path(os.path.realpath(path)), None
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        old = target.stat()
    if old and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # It omits the target's name, which may already be as long as a name can be.
    draft = target.with_name(f".hf-agents-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("x+b") as file:
            if old:
                with suppress(OSError, AttributeError):  # Not every user or system can.
                    os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def names_a_file(name: str) -> bool:
    """Whether `name` stands for files, and not for an environment's id or a `module:name`."""
    if re.fullmatch(r"[\w.]{2,}:[\w./-]+|.*-v\d+", name):
        return False
    path = expanded(name)
    has_parts = path.is_dir() and any(path.rglob("*.parquet"))
    return bool(re.search(r"\.[a-z]+\d?$|[*?]|/$", name.lower())) or path.is_file() or has_parts
