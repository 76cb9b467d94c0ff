"""A path in the form in which it is fitted, and its response to the log's driver."""

import cmath
import dataclasses
import functools
import math
from collections.abc import Iterable

import numpy as np

from lazyctl.identification.transfer.bends import PIECES
from lazyctl.identification.transfer.readings import Driver

NUDGE = 1e-5  # for derivatives by differences
_QUICKEST = 0.05  # rows; a shorter lag cannot be told from dead time
_LEAST_DAMPING = 1e-3


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """N(scale s) D(1/scale) / D(s) exp(-delay s), behind a valve.

    D is a product of factors T1 T2 s² + T1 s + 1, which are two lags or a resonance, and at most
    one T s + 1. Its value at 1/scale keeps N finite when a lag grows into an integrator.
    """

    driver: Driver
    scale: float
    pole: float | None  # the output's own, as in `Response`
    numerator: np.ndarray  # N, lowest power first
    lags: np.ndarray  # logarithms of T1 and T2 of each factor, then of T
    delay: float
    bends: np.ndarray

    @functools.cached_property
    def vector(self) -> np.ndarray:
        return np.concatenate([self.numerator, self.lags, [self.delay], self.bends])

    def at(self, vector: np.ndarray, pole: float | None) -> "Term":
        """The term of this form with other parameters."""
        a = len(self.numerator)
        b = a + len(self.lags)
        return Term(
            self.driver, self.scale, pole, vector[:a], vector[a:b], vector[b], vector[b + 1 :]
        )

    def bounds(self, sign: float, earliest: float) -> np.ndarray:
        """(low and high, parameter)"""
        rows, a, order = len(self.driver.places.x), len(self.numerator), len(self.lags)
        box = np.tile([[-np.inf], [np.inf]], len(self.vector))
        if abs(sign) == 1:
            box[int(sign < 0), 0] = 0.0
        box[:, a : a + order] = [[math.log(_QUICKEST)], [math.log(3 * rows)]]
        for i in range(a, a + order - 1, 2):  # a sharp resonance has a small T1 and a large T2
            box[0, i], box[1, i + 1] = math.log(_LEAST_DAMPING), math.log(rows / _LEAST_DAMPING)
        box[:, a + order] = earliest, rows / 2
        return box

    @property
    def denominator(self) -> np.ndarray:
        """D, lowest power first."""
        return _product(_factors(self.lags))

    @property
    def roots(self) -> list[complex]:
        return [root for factor in _factors(self.lags) for root in _roots(factor)]

    @property
    def plausible(self) -> bool:
        """Rings below half the sampling rate, and dies out."""
        return all(abs(r.imag) < min(math.pi, -r.real / _LEAST_DAMPING) for r in self.roots)

    @property
    def gain(self) -> float:
        return float(self.numerator[0] * _at(self.denominator, 1 / self.scale))

    @functools.cached_property
    def drive(self) -> np.ndarray:
        heights = self.driver.places.heights(self.bends)
        return heights - heights[0]

    @functools.cached_property
    def _prompt(self) -> np.ndarray:
        return self._filtered(self.numerator, self.drive)

    @functools.cached_property
    def response(self) -> np.ndarray:
        """Per row, from rest. With a pole, it is what each row adds to the output."""
        return _delayed(self._prompt, self.delay)

    def step_response(self) -> np.ndarray:
        return _delayed(self._filtered(self.numerator, np.ones(len(self.drive))), self.delay)

    def shapes(self) -> list[np.ndarray]:
        """The response to each coefficient of the numerator."""
        units = np.eye(len(self.numerator))
        return [_delayed(self._filtered(unit, self.drive), self.delay) for unit in units]

    def derivatives(self) -> list[np.ndarray]:
        """Of the response, by each parameter."""
        lone = len(self.numerator) == 1 and self.numerator[0] != 0
        found = [self.response / self.numerator[0]] if lone else self.shapes()
        for step in NUDGE * np.eye(len(self.lags)):
            moved = _run(_sampled(self, self.lags + step), self.numerator, self.drive)
            found.append(_delayed((moved - self._prompt) / NUDGE, self.delay))
        whole = math.floor(self.delay)
        found.append(_delayed(self._prompt, whole + 1) - _delayed(self._prompt, whole))
        for step in NUDGE * np.eye(len(self.bends), PIECES)[:, : len(self.bends)]:
            heights = self.driver.places.heights(self.bends + step)
            change = (heights - heights[0] - self.drive) / NUDGE
            found.append(_delayed(self._filtered(self.numerator, change), self.delay))
        return found

    @functools.cached_property
    def _filter(self) -> tuple[np.ndarray, list[list[float]]]:
        return _sampled(self, self.lags)

    def _filtered(self, numerator: np.ndarray, signal: np.ndarray) -> np.ndarray:
        return _run(self._filter, numerator, signal)


def lags_of(roots: Iterable[complex]) -> np.ndarray:
    """`Term.lags` for these poles. Lags are paired with their like, as those may yet ring."""
    roots = list(roots)
    pairs = [(-2 * r.real / abs(r) ** 2, -0.5 / r.real) for r in roots if r.imag > 0]
    times = sorted(-1 / r.real for r in roots if r.imag == 0)
    lone = []
    if len(times) % 2:
        first = len(times) > 1 and times[1] / times[0] > times[-1] / times[-2]
        lone = [times.pop(0 if first else -1)]
    pairs += [(a + b, a * b / (a + b)) for a, b in zip(times[::2], times[1::2], strict=True)]
    return np.log([time for pair in pairs for time in pair] + lone)


def _factors(lags: np.ndarray) -> list[list[float]]:
    times = [math.exp(lag) for lag in lags]
    factors = [[1.0, times[i], times[i] * times[i + 1]] for i in range(0, len(times) - 1, 2)]
    return factors + [[1.0, time] for time in times[2 * len(factors) :]]


def _product(factors: list[list[float]]) -> np.ndarray:
    product: np.ndarray = np.ones(1)
    for factor in factors:
        product = np.convolve(product, factor)
    return product


def _at(polynomial: np.ndarray, s: float) -> float:
    return sum(c * s**power for power, c in enumerate(polynomial.tolist()))


def _roots(factor: list[float]) -> list[complex]:
    if len(factor) == 2:
        return [complex(-1 / factor[1])]
    half = -(factor[1] + cmath.sqrt(factor[1] ** 2 - 4 * factor[2])) / 2
    return [half / factor[2], 1 / half]


def _sampled(term: Term, lags: np.ndarray) -> tuple[np.ndarray, list[list[float]]]:
    """Taps for each power of s, and recursive sections, that are exact for a held driver.

    The sections leave out the output's own pole, which the predictor applies to the readings.
    """
    from scipy.linalg import expm

    factors, sections = _factors(lags), []
    for factor in factors:
        z = [cmath.exp(root) for root in _roots(factor)]
        sections.append([1.0, -sum(z).real, *([(z[0] * z[1]).real] if len(z) == 2 else [])])
    polynomial, recursion = _product(factors), _product(sections)
    size = _at(polynomial, 1 / term.scale)
    if term.pole is not None:
        polynomial = np.convolve(polynomial, [term.pole, 1.0])
        recursion = np.convolve(recursion, [1.0, -math.exp(-term.pole)])
    order = len(polynomial) - 1
    if not order:
        return np.ones((1, 1)), []
    # The states are the filtered step and its derivatives. The highest follows from the others.
    rates = np.eye(order + 1, k=1)
    rates[order - 1, :order] = -polynomial[:-1] / polynomial[-1]
    advance, steps = expm(rates), np.zeros((order + 2, order + 1))
    steps[0, order] = 1.0
    for t in range(order + 1):
        steps[t + 1] = advance @ steps[t]
    steps[:, order] = steps @ rates[order - 1]
    steps[0] = 0.0
    pulses = (steps[1:] - steps[:-1]).T[: len(term.numerator)]
    taps = [
        np.convolve(pulse, recursion)[: order + (power == order)]
        * (size * term.scale**power / polynomial[-1])
        for power, pulse in enumerate(pulses)
    ]
    table = np.zeros((len(taps), len(taps[-1])))
    for row, values in zip(table, taps, strict=True):
        row[: len(values)] = values
    return table, sections


def _run(
    sampled: tuple[np.ndarray, list[list[float]]], numerator: np.ndarray, signal: np.ndarray
) -> np.ndarray:
    from scipy.signal import lfilter

    taps, sections = numerator @ sampled[0], sampled[1]
    if not sections:
        return np.convolve(signal, taps)[: len(signal)]
    signal = lfilter(taps, sections[0], signal)
    for section in sections[1:]:
        signal = lfilter([1.0], section, signal)
    return signal


def _delayed(signal: np.ndarray, delay: float) -> np.ndarray:
    """By one row more than the dead time, since a driver shows in the next row at the soonest."""
    whole, rows = math.floor(delay) + 1, len(signal)
    part, moved = delay + 1 - whole, np.zeros(rows)
    moved[whole:] = signal[: max(rows - whole, 0)]
    if part:
        moved[1:] += part * (moved[:-1] - moved[1:])
    return moved
