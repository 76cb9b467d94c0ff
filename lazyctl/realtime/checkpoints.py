"""Save a running controller in the background, and resume it."""

import datetime
import logging
import os
import shutil
from pathlib import Path

from lazyctl.controllers.base import Controller
from lazyctl.realtime import internals
from lazyctl.realtime.messages import Counts
from lazyctl.realtime.worker import Worker
from lazyctl.storage.archive import State, read_archive, write_archive
from lazyctl.storage.atomic import replacing
from lazyctl.storage.saveable import load

_DAYS_KEPT = 7
logger = logging.getLogger("lazyctl.realtime")


def resume(controller: Controller, path: str | os.PathLike[str]) -> bool:
    """Give `controller` all that the saved one had learned, if there is one.

    It keeps its own settings: a restart is how an engineer tightens them.
    """
    if not os.path.exists(path):
        return False
    if read_archive(path)[0] != internals.snapshot(controller)[0]:
        raise ValueError(f"{path} holds no {type(controller).__name__}: checkpoint to another file")
    saved = load(path, **internals.user_objects(controller))
    ours, theirs = internals.design(controller), internals.design(saved)
    if changed := [name for name in ours if ours[name] != theirs.get(name)]:
        raise ValueError(
            f"{path} holds a controller that differs in {', '.join(changed)}. Move the file away "
            "to start afresh; to keep its memory, make the new controller from its model"
        )
    internals.adopt(controller, saved)
    controller.reset()  # the plant may have been mended since it gave up
    return True


def keep_earlier(path: str, day: datetime.date) -> None:
    """Copy a checkpoint aside before it is first replaced on this day.

    Counted in days, the copies outlast both a night of bad learning and a string of restarts.
    """
    folder = Path(f"{path}.earlier")
    copy = folder / f"{day}.lazy"
    if os.path.isfile(path) and not copy.exists():
        folder.mkdir(exist_ok=True)
        with replacing(copy) as temporary:
            shutil.copy(path, temporary)
        for old in sorted(folder.glob("????-??-??.lazy"))[:-_DAYS_KEPT]:
            old.unlink()


class Checkpoints:
    """The loop's thread only copies the state; the disk is another thread's business."""

    def __init__(
        self, controller: Controller, path: str | os.PathLike[str], counts: Counts
    ) -> None:
        self._controller, self._path, self._counts = controller, os.path.abspath(path), counts
        self._replace(*internals.snapshot(controller))  # a bad path is a mistake in set-up
        self._worker = Worker("checkpoints")

    def save(self, *, last: bool = False) -> None:
        if self._worker.busy and not last:
            self._fail("the one before is still being written")
        else:
            self._worker.submit(self._write, *internals.snapshot(self._controller))

    def close(self, timeout: float) -> None:
        if not self._worker.settle(timeout):
            self._fail(f"it took over {timeout:g} s")
        self._worker.close()

    def _write(self, kind: str, state: State) -> None:
        try:
            self._replace(kind, state)
            self._counts.checkpoints += 1
        except Exception as error:
            self._fail(error)

    def _replace(self, kind: str, state: State) -> None:
        keep_earlier(self._path, datetime.datetime.now(datetime.UTC).date())
        write_archive(self._path, kind, state)

    def _fail(self, cause: object) -> None:
        self._counts.failed_checkpoints += 1
        logger.warning("no checkpoint was saved: %s", cause)
