"""Save a running controller in the background, and resume it."""

import dataclasses
import logging
import os

from lazyctl.controllers.base import Controller
from lazyctl.realtime.messages import Counts
from lazyctl.realtime.worker import Worker
from lazyctl.storage.archive import State, read_archive, write_archive
from lazyctl.storage.saveable import load

logger = logging.getLogger("lazyctl.realtime")


def resume(controller: Controller, path: str | os.PathLike[str]) -> bool:
    """Give `controller` all that the saved one had learned, if there is one.

    It keeps its own limits: a restart is how an engineer tightens them.
    """
    if not os.path.exists(path):
        return False
    if read_archive(path)[0] != controller._snapshot()[0]:
        raise ValueError(f"{path} holds no {type(controller).__name__}: checkpoint to another file")
    saved = load(path, **controller._callables())
    theirs = _design(saved)
    if changed := [name for name, ours in _design(controller).items() if ours != theirs.get(name)]:
        raise ValueError(
            f"{path} holds a controller that differs in {', '.join(changed)}. Move the file away "
            "to start afresh; to keep its memory, make the new controller from its model"
        )
    fixed = {name: getattr(saved._settings, name) for name in ("max_fits", "seed")}
    saved._configure(dataclasses.replace(controller._settings, **fixed))
    vars(controller).update(vars(saved))
    return True


def _design(controller: Controller) -> State:
    """What cannot change once a controller is made."""
    model = controller.model
    design = {"dt": model.dt, "lags": model._specs} | model._rule.options()
    if model._channels:
        design["signals"] = model.y_names, model.u_names, model.d_names
    return design | controller._law_options()


class Checkpoints:
    """The loop's thread only copies the state; the disk is another thread's business."""

    def __init__(
        self, controller: Controller, path: str | os.PathLike[str], counts: Counts
    ) -> None:
        self._controller, self._path, self._counts = controller, os.path.abspath(path), counts
        controller.save(path)  # a path that cannot be written is a mistake in set-up
        self._worker = Worker("checkpoints")

    def save(self, *, last: bool = False) -> None:
        if self._worker.busy and not last:
            self._fail("the one before is still being written")
        else:
            self._worker.submit(self._write, *self._controller._snapshot())

    def close(self, timeout: float) -> None:
        if not self._worker.settle(timeout):
            self._fail(f"it took over {timeout:g} s")
        self._worker.close()

    def _write(self, kind: str, state: State) -> None:
        try:
            write_archive(self._path, kind, state)
            self._counts.checkpoints += 1
        except Exception as error:
            self._fail(error)

    def _fail(self, cause: object) -> None:
        self._counts.failed_checkpoints += 1
        logger.warning("no checkpoint was saved: %s", cause)
