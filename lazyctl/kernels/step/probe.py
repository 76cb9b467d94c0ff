"""Explore an unknown plant with random levels, held for random times."""

import math

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Matrix, Struct, Vector, carried
from lazyctl.kernels.linalg.algebra import clip

_HEAD_START = 4  # steps up the ramp
_LEAST_BOLDNESS = 0.08


class Probe(Struct):
    amplitude: Vector  # per input: the largest departure from the centre
    longest_hold: float = carried()
    ramp: float = 30.0  # steps to reach the full amplitude
    reaction: float  # steps to reach the full retreat
    seed: int
    draws: int = carried(0)
    steps: int = carried(0)
    boldness: float = carried(1.0)  # shrinks at each approach to an output limit
    turning: int = carried(0)  # steps in a row away from an output limit
    centre: Vector = carried()  # per input
    offset: Vector = carried()  # per input: the current departure
    excess: Vector = carried()  # per output, at the last step
    holds: Vector = carried()  # per input: steps left at this level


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
    endangered = turned = False
    for output in range(len(excess)):
        endangered |= excess[output] != 0
        turned |= excess[output] * probe.excess[output] < 0
        probe.excess[output] = excess[output]
    probe.turning = 0 if not endangered else 1 if turned else probe.turning + 1
    if probe.turning == 1:
        probe.boldness = max(0.7 * probe.boldness, _LEAST_BOLDNESS)
    elif probe.turning > probe.longest_hold:  # too timid to turn the plant round
        probe.boldness = min(1.2 * probe.boldness, 1.0)
    share = min((probe.steps + _HEAD_START) / probe.ramp, 1.0) * probe.boldness
    for i in range(len(probe.offset)):
        centre = clip(probe.centre[i], u_min[i], u_max[i])
        low = share * max(-probe.amplitude[i], u_min[i] - centre)
        high = share * min(probe.amplitude[i], u_max[i] - centre)
        probe.holds[i] -= 1
        push = 0.0
        for output in range(len(excess)):
            push += excess[output] * gains[output, i]
        if push:  # by degrees, or dead time would carry the output to the opposite limit
            firmness = min(probe.turning / probe.reaction, 1.0)
            probe.offset[i], probe.holds[i] = firmness * (low if push > 0 else high), 0.0
        elif probe.holds[i] < 1:
            probe.offset[i] = low + _uniform(probe) * (high - low)
            probe.holds[i] = math.exp(_uniform(probe) * math.log(probe.longest_hold + 1))
