"""Telling a user why the first call takes so long."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class _Notice(event.Listener):
    """Speaks once, when numba really compiles; loading from its cache raises no such event."""

    def __init__(self) -> None:
        self.subject: str | None = None
        self.told = False

    def on_start(self, start: event.Event) -> None:
        ours = (start.data["dispatcher"].py_func.__module__ or "").startswith("lazyctl.")
        wanted = self.subject or (ours and sys.stderr is not None and sys.stderr.isatty())
        if wanted and not self.told:
            subject = self.subject or "lazyctl's kernels"
            print(
                f"Compiling {subject}. This happens once, and can take a minute or two.",
                file=sys.stderr,
            )
            self.told = True

    def on_end(self, end: event.Event) -> None:
        pass


_NOTICE = _Notice()


def announce_at_a_terminal() -> None:
    event.register("numba:compile", _NOTICE)


@contextmanager
def announcing_compilation(subject: str = "the kernels") -> Iterator[None]:
    """Tell of any compilation in the block, also where stderr is no terminal."""
    _NOTICE.subject, _NOTICE.told = subject, False
    try:
        yield
    finally:
        _NOTICE.subject = None
