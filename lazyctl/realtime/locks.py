"""One loop to a log or checkpoint."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def owning(path: str | os.PathLike[str]) -> Iterator[None]:
    """The lock is the operating system's, so it ends with a process that is killed.

    It is on a file beside `path`, which is itself replaced or rotated.
    """
    import filelock

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"No such file or folder: create the folder {target.parent} first")
    with contextlib.ExitStack() as stack:
        if (
            target.is_file() or not target.exists()
        ):  # any number of loops may log to the null device
            try:
                stack.enter_context(filelock.FileLock(f"{target}.lock", timeout=0))
            except filelock.Timeout:
                raise RuntimeError(
                    f"another loop is using {path}: stop it, or give this one a file of its own"
                ) from None
        yield
