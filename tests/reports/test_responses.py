import numpy as np
import pytest

from backbones import LAGS, linear_model, response
from lazyctl.reports.interaction import interaction
from lazyctl.reports.responses import OwnResponses, Transfer
from lazyctl.reports.time_units import duration


@pytest.mark.parametrize("lag", [0.5, 20, 1e5])
def test_a_step_response_runs_until_it_settles_inside_its_band(lag):
    transfer = Transfer.of(response((0, -3.0, [2 * lag**2, 3 * lag, 1], lag)), 0, 0.05)
    times = np.linspace(0, transfer.span, 2000)
    value, low, high = transfer.step(times)
    truth = -3 * (1 - np.exp(-(times - lag).clip(0) / (2 * lag))) ** 2
    np.testing.assert_allclose(value, truth, atol=1e-3)
    assert value[-1] == pytest.approx(-3, rel=0.02)
    np.testing.assert_allclose([low, high], [1.1 * value, 0.9 * value])


def test_the_models_own_responses_are_those_of_its_transfer_function():
    own, transfer = OwnResponses(linear_model()), Transfer.of(LAGS, 0, 0.0)
    angles = np.geomspace(1e-3, 0.5, 100)
    truth = 2 * np.exp(-7j * angles) / (1 + 20j * angles) / (1 + 10j * angles)
    for size, phase in (transfer.bode(angles), [part[0] for part in own.bode(angles)]):
        np.testing.assert_allclose(size[0], abs(truth), rtol=0.02)
        np.testing.assert_allclose(phase[0], np.degrees(np.unwrap(np.angle(truth))), atol=1)
    for stepped in own.steps(100, {0})[0]:
        np.testing.assert_allclose(stepped[:, 0], transfer.step(np.arange(101.0))[0], atol=1e-6)


def test_relative_gains_and_the_condition_number_of_a_known_column():
    gains = np.array([[12.8, -18.9], [6.6, -19.4]])  # Wood and Berry's
    found = interaction(gains, 0.01 * abs(gains), np.ones((2, 2)))
    value, low, high = found.relative_gains[:, 0, 0]
    assert low < value == pytest.approx(1 / (1 - 18.9 * 6.6 / (12.8 * 19.4))) and value < high
    assert found.condition[0] == pytest.approx(7.48, abs=0.01)
    assert interaction(np.ones((2, 2)), np.zeros((2, 2)), np.ones((2, 2))) is None


def test_durations_take_a_unit_that_suits():
    cases = [(None, 12), (5, 0.27), (5, 0), (5, 228), (3600, 96), (1e-4, 30)]
    expected = ["12 samples", "1.35 s", "0 s", "19 min", "4 days", "3 ms"]
    assert [duration(*case) for case in cases] == expected
