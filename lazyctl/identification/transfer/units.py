"""From the fitted form of one output to a `Response`, in the log's own units and rows."""

import math

import numpy as np

from lazyctl.identification.transfer.bends import Places, coefficients_of
from lazyctl.identification.transfer.descent import Criterion, Sketch
from lazyctl.identification.transfer.terms import NUDGE, Term
from lazyctl.kernels.prediction.curves import KNOTS, knots, straight_curve
from lazyctl.models.backbone import Path, Response


def response_of(sketch: Sketch, criterion: Criterion, likeliest: Criterion) -> Response:
    """The sketch was fitted by `criterion`. The other has the spectrum of its errors."""
    readings, stride = sketch.readings, sketch.readings.stride
    centres = [float(term.driver.places.heights(term.bends).mean()) for term in sketch.terms]
    # The terms were simulated from their drivers' first values, and the paths work about the means.
    offset = sum(
        term.gain * (term.driver.places.heights(term.bends)[0] - centre)
        for term, centre in zip(sketch.terms, centres, strict=True)
    )
    if sketch.pole is None:
        sensor = _sensor(sketch, offset)
    else:
        sensor = _inverted_sensor(sketch)
        if sketch.terms:  # one valve's zero takes the load that the drivers balance
            later = readings.ages > 0
            drift = sketch.residuals[later].sum() / readings.intervals[later].sum()
            drift *= sketch.pole / -math.expm1(-sketch.pole) if sketch.pole else 1.0
            strongest = int(np.argmax([abs(term.gain) for term in sketch.terms]))
            centres[strongest] -= (drift - offset) / (sketch.terms[strongest].gain or np.inf)
    order = np.argsort([term.driver.number for term in sketch.terms]).astype(int)
    noise, wander = _disturbances(sketch, likeliest)
    both = np.r_[order, order + len(order)]
    return Response(
        paths=tuple(_path(sketch, sketch.terms[i], centres[i]) for i in order),
        pole=None if sketch.pole is None else float(sketch.pole) / stride,
        sensor=sensor,
        noise=noise,
        wander=wander,
        covariance=_covariance(sketch, criterion, likeliest)[np.ix_(both, both)],
    )


def hidden_gain(sketch: Sketch, criterion: Criterion, driver: int) -> float:
    """The standard error of the gain of one more path, were it a lag at the output's pace."""
    readings = sketch.readings
    lag = np.log([readings.scale / (1 if sketch.pole is None else 4)])
    term = Term(readings.drivers[driver], readings.scale, sketch.pole, np.ones(1), lag, 0, lag[:0])
    responses = [term.response, *(other.response for other in sketch.terms)]
    own, *others = criterion.whitener(sketch.effects(responses))
    if others:
        own -= np.linalg.lstsq(np.transpose(others), own)[0] @ others
    variance = criterion.variance * criterion.inflation / (own @ own + 1e-100)
    return term.gain * _unit(sketch, term) * math.sqrt(variance)


def _unit(sketch: Sketch, term: Term) -> float:
    """Of a term's gain."""
    readings = sketch.readings
    return readings.deviation / term.driver.span / (1 if sketch.pole is None else readings.stride)


def _path(sketch: Sketch, term: Term, centre: float) -> Path:
    stride, driver, denominator = sketch.readings.stride, term.driver, term.denominator
    size = np.polyval(denominator[::-1], 1 / term.scale) * _unit(sketch, term)
    numerator = size * term.numerator * (term.scale * stride) ** np.arange(len(term.numerator))
    heights = driver.span * (coefficients_of(term.bends) - centre)
    return Path(
        driver=driver.number,
        numerator=numerator[::-1].copy(),
        denominator=(denominator * float(stride) ** np.arange(len(denominator)))[::-1].copy(),
        dead_time=max(float(term.delay) * stride, -1.0),
        valve=np.r_[driver.low, driver.low + driver.span, heights],
    )


def _straight_sensor(sketch: Sketch) -> np.ndarray:
    y = sketch.readings.deviation * sketch.readings.y
    return straight_curve(y.min(), y.max(), sketch.readings.mean)


def _sensor(sketch: Sketch, offset: float) -> np.ndarray:
    readings, low, span = sketch.readings, sketch.total.min(), np.ptp(sketch.total)
    if not span:
        return _straight_sensor(sketch)
    begun = readings.elapsed >= min(2 * readings.scale, np.median(readings.elapsed))
    heights = sketch.residuals[begun].mean() + low + span * coefficients_of(sketch.bends)
    curve = readings.deviation * np.r_[low + offset, low + offset + span, heights]
    curve[2:] += readings.mean
    return curve


def _inverted_sensor(sketch: Sketch) -> np.ndarray:
    readings = sketch.readings
    if not len(sketch.bends) or sketch.guide is None:
        return _straight_sensor(sketch)
    guide = np.sort(sketch.guide)
    straight = np.sort(sketch.guide + sketch.straightened(sketch.bends) - readings.y)
    grid = Places(np.linspace(0, 1, 50))
    ends = straight[[0, -1]]
    slopes = np.gradient(np.interp(ends[0] + np.ptp(ends) * grid.x, straight, guide), grid.x)
    at_joints = np.interp(np.linspace(0, 1, KNOTS - 1), grid.x, slopes)
    heights = guide[0] + (np.r_[0, np.cumsum(at_joints)] - at_joints[0] / 2) / (KNOTS - 2)
    heights += np.mean(guide - np.interp(straight, knots(*ends), heights))
    return np.r_[readings.deviation * ends, readings.mean + readings.deviation * heights]


def _disturbances(sketch: Sketch, criterion: Criterion) -> tuple[float, float]:
    """The noise, and the one random walk that strays as far as both do in the output's time."""
    readings, spectrum = sketch.readings, criterion.whitener.spectrum
    variance = criterion.variance * spectrum.noise_share * readings.deviation**2
    ahead = np.arange(max(round(readings.scale / readings.period / 2), 1))
    passed = np.mean(np.cumsum(min(spectrum.memory, 1.0) ** ahead) ** 2)
    walk, load = spectrum.variances
    per_row = variance * (walk + load * passed) / (readings.period * readings.stride)
    averaged = max(readings.stride / readings.log_period, 1)
    return math.sqrt(variance * averaged), math.sqrt(per_row)


def _covariance(sketch: Sketch, criterion: Criterion, likeliest: Criterion) -> np.ndarray:
    count = len(sketch.terms)
    if not count:
        return np.zeros((0, 0))
    slopes, first = np.zeros((2 * count, sketch.size)), 0
    for i, term in enumerate(sketch.terms):
        size = len(term.vector)
        gains = [term.at(term.vector + step, term.pole).gain for step in NUDGE * np.eye(size)]
        slopes[i, first : first + size] = (
            (np.array(gains) - term.gain) / NUDGE * _unit(sketch, term)
        )
        slopes[count + i, first + size - len(term.bends) - 1] = sketch.readings.stride
        first += size
    actual, ideal = (slopes @ c @ slopes.T for c in criterion.covariances(sketch, likeliest)[:2])
    # Sums over a few blocks are too rough for correlations, or for lowering a variance.
    widening = np.sqrt(np.maximum(np.diag(actual) / (np.diag(ideal) + 1e-300), 1))
    return ideal * np.outer(widening, widening)
