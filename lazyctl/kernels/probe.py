"""Explore an unknown plant with random levels, held for random times."""

import math

from lazyctl.kernels.algebra import clip
from lazyctl.kernels.jit import kernel
from lazyctl.kernels.struct import Matrix, Struct, Vector

_GENTLE_START = 0.15  # the share of the amplitude used at first
_RAMP = 30  # steps to reach the full amplitude


class Probe(Struct):
    amplitude: Vector  # per input: the largest departure from the centre
    longest_hold: float
    seed: int
    draws: int = 0
    steps: int = 0
    boldness: float = 1.0  # shrinks at each approach to an output limit
    retreating: bool = False
    centre: Vector  # per input
    offset: Vector  # per input: the current departure
    holds: Vector  # per input: steps left at this level


@kernel
def _uniform(probe: Probe) -> float:
    """The next number of a stream that depends only on the seed and a counter (a hash)."""
    probe.draws += 1
    bits = (probe.seed * 2654435 + probe.draws) & 0xFFFFFFFF
    for _ in range(3):
        bits = ((bits >> 16) ^ bits) * 0x45D9F3B & 0xFFFFFFFF
    return ((bits >> 16) ^ bits) / 2.0**32


@kernel
def explore(probe: Probe, u_min: Vector, u_max: Vector, excess: Vector, gains: Matrix) -> None:
    """Set `probe.offset`.

    `excess` says how far each output is heading beyond its limits, and the (output, input) `gains`
    which way leads back.
    """
    probe.steps += 1
    endangered = False
    for output in range(len(excess)):
        endangered |= excess[output] != 0
    if endangered and not probe.retreating:
        probe.boldness = max(0.8 * probe.boldness, _GENTLE_START)
    probe.retreating = endangered
    share = min(_GENTLE_START + probe.steps / _RAMP, 1.0) * probe.boldness
    for i in range(len(probe.offset)):
        centre = clip(probe.centre[i], u_min[i], u_max[i])
        low = share * max(-probe.amplitude[i], u_min[i] - centre)
        high = share * min(probe.amplitude[i], u_max[i] - centre)
        probe.holds[i] -= 1
        push = 0.0
        for output in range(len(excess)):
            push += excess[output] * gains[output, i]
        if push:
            probe.offset[i], probe.holds[i] = low if push > 0 else high, 0.0
        elif probe.holds[i] < 1:
            probe.offset[i] = low + _uniform(probe) * (high - low)
            probe.holds[i] = math.exp(_uniform(probe) * math.log(probe.longest_hold + 1))
