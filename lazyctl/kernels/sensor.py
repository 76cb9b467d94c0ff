"""Tell a sensor's faults from the plant's behaviour."""

import math

from lazyctl.kernels.jit import kernel
from lazyctl.kernels.query import LARGEST
from lazyctl.kernels.struct import Struct, Vector

_LONGEST_SPIKE = 3  # for readings a whole y_scale out; nearer ones are believed the second time
_LIVELY = 20  # a sensor that changed this many times in a row does not repeat itself by chance
_SPIKE_DEVIATIONS, _SPIKE_SHARE = 10.0, 0.15  # a spike exceeds both; the share is of y_scale
_PLAUSIBLE_RANGES = 10.0
_FROZEN_SHARE = 0.03


class Sensors(Struct):
    """Every array has an entry per output."""

    last: Vector  # reading
    resolution: Vector  # the smallest change seen
    repeats: Vector  # of the last reading
    changes: Vector  # in a row, before those repeats
    missed: Vector  # the movement predicted while it repeated
    frozen: Vector  # 1 until the reading changes
    spikes: Vector  # in a row


@kernel
def plausible(reading: float, low: float, high: float, scale: float) -> bool:
    """Whether a reading is finite, and not absurdly far from all those between low and high."""
    room = _PLAUSIBLE_RANGES * max(high - low, scale)
    return abs(reading) < LARGEST and (low > high or low - room <= reading <= high + room)


@kernel
def note(sensors: Sensors, output: int, reading: float) -> None:
    """Follow a plausible reading's changes."""
    change = abs(reading - sensors.last[output])
    sensors.last[output] = reading
    if change == 0:
        sensors.repeats[output] += 1
    else:
        sensors.changes[output] = 0.0 if sensors.repeats[output] else sensors.changes[output] + 1
        sensors.repeats[output] = sensors.missed[output] = sensors.frozen[output] = 0.0
        if change < sensors.resolution[output]:
            sensors.resolution[output] = change


@kernel
def quantum(sensors: Sensors, output: int, scale: float) -> float:
    """The sensor's step size. A plant that has only made large moves is not a coarse sensor."""
    return min(sensors.resolution[output], 0.05 * scale)


@kernel
def credible(sensors: Sensors, output: int, error: float, variance: float, scale: float) -> bool:
    """Whether the last reading, `error` away from its prediction, is neither frozen nor a spike."""
    deviation = math.sqrt(variance)
    if sensors.repeats[output] >= 2:  # the first errors at rest only show the model's bias
        sensors.missed[output] += error
        slack = max(_FROZEN_SHARE * scale, 4 * deviation, 8 * quantum(sensors, output, scale))
        if abs(sensors.missed[output]) > slack and sensors.repeats[output] >= 3:
            sensors.frozen[output] = 1.0
    wild = abs(error) > max(_SPIKE_DEVIATIONS * deviation, _SPIKE_SHARE * scale)
    sensors.spikes[output] = sensors.spikes[output] + 1 if wild else 0.0
    if wild and sensors.repeats[output] and sensors.changes[output] >= _LIVELY:
        sensors.frozen[output] = 1.0
    spike = 0 < sensors.spikes[output] <= (_LONGEST_SPIKE if abs(error) > scale else 1)
    return not (spike or sensors.frozen[output])
