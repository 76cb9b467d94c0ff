"""Whether the plant's program runs. A PLC in STOP still serves its last values."""

import logging
import math

from lazyctl.realtime.pacing import Clock

logger = logging.getLogger("lazyctl.realtime")


class Pulse:
    """Alive from a change of value, for `timeout` seconds. Until the first change, it is not.

    A plant that has never shown a pulse counts as alive.
    """

    def __init__(self, clock: Clock, timeout: float) -> None:
        self._clock, self._timeout, self._last = clock, timeout, math.nan
        self._due: float | None = None  # for the next change
        self._changed = self._reported = False
        self.alive = True

    def feel(self, value: float | None) -> bool:
        now = self._clock.now()
        if self._due is None:
            if value is None:
                return True
            self._due = now + self._timeout
        if value is not None and math.isfinite(value):
            if math.isfinite(self._last) and value != self._last:
                self._changed, self._due = True, now + self._timeout
            self._last = value
        overdue = now >= self._due
        if overdue and not self._reported:
            logger.warning(
                "the plant's pulse has not changed for %g s: its program has stopped, or "
                "pulse_timeout is too short",
                self._timeout,
            )
        elif self._reported and not overdue:
            logger.warning("the plant's pulse is back")
        self._reported, self.alive = overdue, self._changed and not overdue
        return self.alive
