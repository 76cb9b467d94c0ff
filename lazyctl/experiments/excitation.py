"""Test signals for an open-loop experiment.

Each has shape (steps,) if its limits are single numbers, and (steps, channels) if any is a list.
It stays within `u_min` and `u_max` and moves by at most `du_max` a step, starting from the current
input `u0` if that is given. Channels are uncorrelated, and equal seeds give equal signals.
"""

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import input_limits, per_channel, whole_number

PHASE_DRAWS = 20
MOST_STEPS = 10_000_000  # of a test signal or a run


def random_steps(
    steps: int,
    *,
    u_min: ArrayLike,
    u_max: ArrayLike,
    du_max: ArrayLike | None = None,
    u0: ArrayLike | None = None,
    hold: tuple[int, int] = (1, 20),
    seed: int | None = 0,
) -> np.ndarray:
    """Random levels, each held for `hold[0]` to `hold[1]` steps.

    This is the signal for a nonlinear plant, because it visits every level. Holds are
    log-uniform: short ones show the fast dynamics and long ones the steady state.
    """
    steps = whole_number(steps, "steps", 1, MOST_STEPS)
    limits = _Limits(u_min, u_max, du_max, u0)
    if np.shape(hold) != (2,):
        raise ValueError(f"hold must be the shortest and longest hold, such as (1, 20); got {hold}")
    shortest = whole_number(hold[0], "hold[0]", 1)
    longest = whole_number(hold[1], "hold[1]", shortest)
    rng = np.random.default_rng(seed)
    shares = np.empty((steps, limits.channels))
    for channel in shares.T:
        holds = np.exp(rng.uniform(np.log(shortest), np.log(longest + 1), steps))
        ends = np.cumsum(np.maximum(holds.astype(int), shortest))
        channel[:] = rng.random(steps)[ends.searchsorted(np.arange(steps), side="right")]
    return limits.follow(shares)


def prbs(
    steps: int,
    *,
    u_min: ArrayLike,
    u_max: ArrayLike,
    du_max: ArrayLike | None = None,
    u0: ArrayLike | None = None,
    hold: int = 1,
    seed: int | None = 0,
) -> np.ndarray:
    """A maximum-length binary sequence that switches between the bounds, `hold` steps a bit.

    It has the most power for its range, but shows nothing of the plant between the two levels.
    """
    from scipy.signal import max_len_seq

    steps = whole_number(steps, "steps", 1, MOST_STEPS)
    limits = _Limits(u_min, u_max, du_max, u0)
    bit = np.arange(steps) // whole_number(hold, "hold", 1)
    # Channels take stretches of one sequence that do not overlap.
    register = max(int((bit[-1] + 1) * limits.channels).bit_length(), 2)
    sequence = max_len_seq(register)[0]
    first = np.random.default_rng(seed).integers(len(sequence))
    starts = first + np.arange(limits.channels) * (len(sequence) // limits.channels)
    return limits.follow(sequence[(bit[:, None] + starts) % len(sequence)])


def multisine(
    steps: int,
    *,
    u_min: ArrayLike,
    u_max: ArrayLike,
    du_max: ArrayLike | None = None,
    u0: ArrayLike | None = None,
    band: tuple[float, float] = (0.0, 0.1),
    seed: int | None = 0,
) -> np.ndarray:
    """One period of equal sines at every harmonic within `band`, in cycles per step (0 to 0.5).

    Channels take turns at the harmonics. A rate limit shrinks the signal, which keeps its spectrum.
    """
    steps = whole_number(steps, "steps", 1, MOST_STEPS)
    limits = _Limits(u_min, u_max, du_max, u0)
    if np.shape(band) != (2,) or not 0 <= band[0] < band[1] <= 0.5:
        raise ValueError(f"band must be two rising frequencies from 0 to 0.5 per step; got {band}")
    frequency = np.fft.rfftfreq(steps)
    inside = (band[0] <= frequency) & (frequency <= band[1])
    harmonics = np.flatnonzero(inside & (frequency > 0) & (frequency < 0.5))
    if len(harmonics) < limits.channels:
        raise ValueError(f"band {band} lacks a harmonic for each channel: widen it or add steps")
    rng = np.random.default_rng(seed)
    waves = np.column_stack(
        [
            _flattest_wave(steps, harmonics[i :: limits.channels], rng)
            for i in range(limits.channels)
        ]
    )
    steepest = np.abs(waves - np.roll(waves, 1, axis=0)).max(axis=0) * (limits.high - limits.low)
    return limits.follow(0.5 + waves * np.minimum(limits.largest_move / steepest, 1))


def _flattest_wave(steps: int, harmonics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of several draws of the phases, the one with the lowest peaks, from -0.5 to 0.5."""

    def draw() -> np.ndarray:
        spectrum = np.zeros(steps // 2 + 1, complex)
        spectrum[harmonics] = np.exp(2j * np.pi * rng.random(len(harmonics)))
        return np.fft.irfft(spectrum, steps)

    wave = min((draw() for _ in range(PHASE_DRAWS)), key=lambda wave: float(np.ptp(wave)))
    return (wave - wave.min()) / np.ptp(wave) - 0.5


class _Limits:
    def __init__(
        self, u_min: ArrayLike, u_max: ArrayLike, du_max: ArrayLike | None, u0: ArrayLike | None
    ) -> None:
        given = [np.asarray(value) for value in (u_min, u_max, du_max, u0)]
        self.flat = all(value.ndim == 0 for value in given)
        self.channels = max(value.size for value in given)
        self.low, self.high, self.largest_move = input_limits(u_min, u_max, du_max, self.channels)
        if not np.isfinite(self.high - self.low).all():
            raise ValueError(
                f"a test signal needs finite u_min and u_max; got {self.low}, {self.high}"
            )
        self.start = None if u0 is None else per_channel(u0, "u0", self.channels)
        if self.start is not None and ((self.start < self.low) | (self.start > self.high)).any():
            raise ValueError(f"u0 must lie between u_min and u_max; got {self.start}")

    def follow(self, shares: np.ndarray) -> np.ndarray:
        """The input that follows (steps, channels) shares of the range as fast as it may."""
        u = np.clip(self.low + shares * (self.high - self.low), self.low, self.high)
        if np.isfinite(self.largest_move).any():
            last = u[0] if self.start is None else self.start
            for row in u:
                last = row[:] = np.clip(row, last - self.largest_move, last + self.largest_move)
        return u[:, 0] if self.flat else u
