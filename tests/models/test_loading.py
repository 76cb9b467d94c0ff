import numpy as np
import pytest

from lazyctl import NARX, SemiPhysical, largest_load

SEARCH = {"steps": 6, "u_min": 0, "u_max": 2}
LAG = SemiPhysical(lambda u, y, d: 0.9 * y[-1] + 0.1 * (d[-1] + 50 * u[-1] ** 2))


def test_matches_the_closed_form():
    rating = largest_load(LAG, [], [60.0], [20.0], y_max=90, **SEARCH)
    final = (90 - 60 * 0.9**6) / (1 - 0.9**6)
    assert 0 <= np.sqrt((final - 20) / 50) - rating.load < 3e-4
    assert rating.within_limit
    assert rating.y.shape == (6,)
    assert 89.9 < rating.y[-1] <= 90


def test_a_peak_inside_the_horizon_sets_the_load():
    heatwave = [99, 20, 300, 0]  # its first row is past, and its last is held
    rating = largest_load(LAG, [1, 7], [0, 60], heatwave, y_max=90, **SEARCH)
    assert rating.y.argmax() == 1
    assert rating.load == pytest.approx(np.sqrt((90 - 0.81 * 60 - 1.8 - 30) / 9.5), abs=3e-4)


def test_both_ends_of_the_range_tell_the_truth():
    cool, hot = (largest_load(LAG, [], [60], [20], y_max=limit, **SEARCH) for limit in (500, 50))
    assert (cool.load, cool.within_limit) == (2, True)
    assert (hot.load, hot.within_limit) == (0, False)


def test_it_stops_at_the_first_load_that_passes_the_limit():
    hump = SemiPhysical(lambda u, y: np.sin(np.pi * u[-1]))
    assert largest_load(hump, [], [0], y_max=0.5, **SEARCH).load == pytest.approx(1 / 6, abs=3e-4)


def test_a_narx_with_a_limit_on_one_of_two_outputs():
    u = np.random.default_rng(0).uniform(0, 2, 200)
    y = np.r_[0, u[:-1]][:, None] * [10, 3]
    model = NARX(y_lags=0, u_lags=1).fit(u, y)
    rating = largest_load(model, u, y, y_max=[np.inf, 4.5], **SEARCH)
    assert rating.load == pytest.approx(1.5, abs=0.01)
    assert rating.y.shape == (6, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"u": [[1, 1]]}, "one input"),
        ({"u": [1, 1, 1]}, "as many rows as y"),
        ({"d": [20]}, "reach the last row of y"),
        ({"y": [60, np.nan]}, "not finite"),
        ({"u_max": np.inf}, "finite"),
        ({"u_max": -1}, "below u_max"),
        ({"y_max": np.nan}, "y_max"),
        ({"steps": 0}, "steps"),
    ],
)
def test_mistakes_are_named(change, message):
    arguments = {"u": [1], "y": [60, 60], "d": [20, 20], "y_max": 90} | SEARCH | change
    with pytest.raises(ValueError, match=message):
        largest_load(LAG, **arguments)
