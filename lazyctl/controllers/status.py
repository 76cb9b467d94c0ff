"""What a controller says about its last step."""

import dataclasses
import enum
import functools

from lazyctl.kernels.step import state


class Flag(enum.Flag):
    """Conditions that held at a step. None at all means ordinary control."""

    SATURATED = state.SATURATED
    OUTSIDE_DATA = state.OUTSIDE_DATA
    POORLY_EXCITED = state.POORLY_EXCITED
    SENSOR_FAULT = state.SENSOR_FAULT
    PLANT_CHANGED = state.PLANT_CHANGED
    FELL_BACK = state.FELL_BACK
    PROBING = state.PROBING
    MANUAL = state.MANUAL
    BAD_SETPOINT = state.BAD_SETPOINT
    LAW_FAILED = state.LAW_FAILED
    OUTPUT_LIMIT = state.OUTPUT_LIMIT
    WORK_CAPPED = state.WORK_CAPPED
    FALLBACK_FAILED = state.FALLBACK_FAILED
    OSCILLATING = state.OSCILLATING
    OFF_TARGET = state.OFF_TARGET


_MESSAGES = {
    Flag.SATURATED: "saturated: an input is at a bound or at its rate limit",
    Flag.OUTSIDE_DATA: "outside the data: moving with caution",
    Flag.POORLY_EXCITED: "poorly excited: the memory does not yet show how the plant answers",
    Flag.SENSOR_FAULT: "sensor fault: a reading is missing, wild or frozen, and was not used",
    Flag.PLANT_CHANGED: "plant changed: it no longer behaves as the commissioned model says",
    Flag.FELL_BACK: "fell back: the input comes from the fallback, ramps to u_safe, or is held",
    Flag.PROBING: "probing: exciting the plant to learn it",
    Flag.MANUAL: "manual: following the applied input",
    Flag.BAD_SETPOINT: "bad set-point: it is not finite, so the last good one stands",
    Flag.LAW_FAILED: "law failed: it gave no usable input, or held one at the wrong bound",
    Flag.OUTPUT_LIMIT: "output limit: an output is, or is planned to be, beyond y_min or y_max",
    Flag.WORK_CAPPED: "work capped: this is the best plan found within the step's budget",
    Flag.FALLBACK_FAILED: "fallback failed: it raised, or returned no finite value per input",
    Flag.OSCILLATING: "oscillating: an output keeps cycling about its set-point",
    Flag.OFF_TARGET: "off target: an output has stayed away from its set-point or beyond a limit",
}


@dataclasses.dataclass(frozen=True)
class Status:
    flags: Flag
    message: str


@functools.lru_cache(maxsize=256)
def status_of(bits: int, failure: str) -> Status:
    """`failure` says why the law cannot serve the plant, if that is known."""
    messages = _MESSAGES | ({Flag.LAW_FAILED: f"law failed: {failure}"} if failure else {})
    flags = Flag(bits)
    return Status(flags, "; ".join(messages[flag] for flag in flags) or "ok")
