"""A study of the laser's five published windows, with a forecaster in the manner of Sauer (1994).

python benchmarks/sauer.py

It embeds an interpolated series through a low-pass filter and a weighted metric, and regresses on
the neighbours' leading directions. Its settings are chosen by 100-step error within the training
data. Needs the series in the folder named by LAZYCTL_DATA.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from data_folder import series
from forecasting import LASER_PUBLISHED, LASER_STARTS, show

PHASES, STEPS, TRAINING = 8, 100, 1000
GRID = {
    "window": (16, 32),
    "band": (0.5, 1.0),  # the share of the spectrum kept
    "oldest": (0.1, 1.0),  # the oldest lag's weight in the squared distance
    "fit": ((4, 1), (4, 2), (8, 4)),  # neighbours, and directions
    "reach": (1, 8),  # each value is the mean of direct forecasts from this many origins
}


def forecast(values, starts, *, window, band, oldest, fit, reach):
    """(starts, STEPS). No forecast draws on training rows that overlap it."""
    (k, directions), mean = fit, values[:TRAINING].mean()
    fine = signal.resample_poly(values[:TRAINING] - mean, PHASES, 1)
    rows = sliding_window_view(fine, (window + reach - 1) * PHASES + 1)[:, ::PHASES]
    filtered = fft.dct(np.diag(np.geomspace(oldest, 1, window) ** 0.5), norm="ortho")
    embedding = filtered[:, : int(band * window)]
    x, y = rows[:, :window] @ embedding, rows[:, window:]
    after = np.arange(len(x)) / PHASES - starts[:, None]
    overlap = (after > -window - reach) & (after < STEPS)
    sizes, points = np.float32(np.where(overlap, np.inf, np.sum(x**2, axis=1))), np.float32(x.T)

    paths = values[starts[:, None] + np.arange(-window, 0)] - mean
    votes = np.zeros((len(starts), STEPS + reach))
    for step in range(STEPS):
        query = paths[:, -window:] @ embedding
        distances = sizes - np.float32(2 * query) @ points
        inner = distances[:, 1:-1]  # one neighbour for each pass of the trajectory
        passes = np.where((inner < distances[:, :-2]) & (inner <= distances[:, 2:]), inner, np.inf)
        near = 1 + np.argpartition(passes, k)[:, :k]
        centre = x[near].mean(axis=1)
        left, lengths, right = np.linalg.svd(x[near] - centre[:, None], full_matrices=False)
        along = np.einsum("qdi,qi->qd", right, query - centre)[:, :directions]
        shares = 1 / k + np.einsum(
            "qkd,qd->qk", left[..., :directions], along / lengths[:, :directions]
        )
        votes[:, step : step + reach] += np.einsum("qk,qkh->qh", shares, y[near])
        paths = np.c_[paths, np.clip(votes[:, step] / min(step + 1, reach), y.min(), y.max())]
    return mean + paths[:, window:]


def main():
    values, held_out = series("santafe_a"), np.arange(40, TRAINING - STEPS, 20)
    starts = np.r_[held_out, LASER_STARTS, TRAINING:10_000:STEPS]
    actual = values[starts[:, None] + np.arange(STEPS)]
    settings = [dict(zip(GRID, row, strict=True)) for row in itertools.product(*GRID.values())]
    errors = np.array([forecast(values, starts, **setting) for setting in settings]) - actual

    def scores(errors):
        return np.split(np.mean(errors**2, axis=-1) / actual.var(axis=1), [len(held_out)], axis=-1)

    def report(label, errors):
        tested = scores(errors)[1]
        show(label, [*tested[:5], np.median(tested[5:]), tested[5:].mean()])

    training, tested = scores(errors)
    order = np.argsort(training.mean(axis=1))
    print("NMSE over 100 steps in five windows, then the median and mean of 90")
    show("published", LASER_PUBLISHED)
    report("best in training", errors[order[0]])
    report("mean of the best eight", errors[order[:8]].mean(axis=0))
    show("each window's best, after", tested[:, :5].min(axis=0))
    matched = np.sum(tested[:, :5] <= LASER_PUBLISHED, axis=1).max()
    print(f"Best in training: {settings[order[0]]}")
    print(f"None of the {len(settings)} settings matches more than {matched} published window(s)")


if __name__ == "__main__":
    main()
