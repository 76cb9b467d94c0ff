"""Replace a file in one move, so that a failed write leaves the old one whole."""

import os
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds.

    The file keeps its permissions. A pipe or a device is written to, and stays what it is.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        with tempfile.TemporaryDirectory() as folder:
            temporary = Path(folder, given.name)
            yield temporary
            with temporary.open("rb") as written, given.open("wb") as stream:
                shutil.copyfileobj(written, stream)
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: create the folder {target.parent} first")
    prefix = f".lazyctl-{zlib.crc32(os.fsencode(target.name)):08x}-"
    for leftover in target.parent.glob(f"{prefix}*"):
        _remove_if_abandoned(leftover)
    temporary = target.with_name(f"{prefix}{uuid.uuid4().hex}{target.suffix}")
    try:
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        with temporary.open("rb+") as written:
            with suppress(OSError):  # some file systems have no locks
                _claim(written)
            yield temporary
            os.fsync(written.fileno())
            _copy_permissions(target, temporary)
            if sys.platform == "win32":  # where an open file cannot be renamed
                written.close()
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _claim(file: BinaryIO) -> None:
    """Mark a file as in use until it is closed or the process dies; OSError if it already is."""
    if sys.platform != "win32":  # where an open file cannot be deleted in any case
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_if_abandoned(leftover: Path) -> None:
    """A process that is killed while saving cannot tidy up, so the next save does."""
    with suppress(OSError):
        with leftover.open("rb") as file:
            _claim(file)
        leftover.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # there is no old file, or this user may not give files away
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)
