import copy

import numpy as np
import pytest

from backbones import LAGS, NOISE, answer, dragged, noisy, rms, steps
from lazyctl import NARX, SemiPhysical

LOG, U = steps(5000), steps(600, seed=1)


def paced(**options):
    return NARX(y_lags=2, u_lags=2, delay=8, period=8, **options)


def test_a_linear_plant_is_met_exactly_from_a_log_that_starts_in_motion():
    model = paced(ridge=0).fit(LOG[135:], answer(LAGS, LOG)[135:])
    y = answer(LAGS, U)
    assert rms(model.simulate(U, y[:150]) - y) < 2e-3


def test_it_averages_away_the_noise_that_biases_plain_lags():
    y, truth = noisy(dragged(LOG)), dragged(U)
    plain = NARX(y_lags=2, u_lags=2, delay=8)
    errors = [rms(m.fit(LOG, y).simulate(U, truth[:100]) - truth) for m in (paced(), plain)]
    assert errors[0] < min(0.5 * errors[1], 0.03)


def test_it_predicts_every_row_through_short_gaps():
    u, y = LOG.copy(), noisy(dragged(LOG))
    u[::41], y[::13] = np.nan, np.nan
    model = paced().fit(u, y)
    assert model.n_samples > 600
    assert rms((model.predict(u, y) - y)[100:]) < 1.4 * NOISE
    assert np.isfinite(model.predict(u, y)[2:]).all()


def test_streaming_stores_the_samples_that_fitting_does():
    u, y = LOG[:1000], noisy(dragged(LOG[:1000]))
    streamed, fitted = paced(k=60).partial_fit(u[:803], y[:803]), paced(k=60).fit(u, y)
    streamed = copy.deepcopy(streamed)
    for row in zip(u[803:], y[803:], strict=True):
        streamed.learn(*row)
    assert streamed.n_samples == fitted.n_samples
    np.testing.assert_allclose(streamed.predict(u, y), fitted.predict(u, y), atol=1e-6)


def test_an_empty_model_describes_its_period():
    model = paced()
    model.open_channels({"y": 1, "u": 1, "d": 0})
    assert model.describe().blocks[0].period == 8


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="too little data"):
        paced().fit(LOG[:50], LOG[:50])
    with pytest.raises(ValueError, match="period must be a whole number"):
        NARX(period=2.5)
    with pytest.raises(ValueError, match="takes no period"):
        SemiPhysical(lambda u, y: 0, period=2)
