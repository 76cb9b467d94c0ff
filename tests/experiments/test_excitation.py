import numpy as np
import pytest

from lazyctl import multisine, prbs, random_steps

SIGNALS = [random_steps, prbs, multisine]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", SIGNALS)
def test_stays_within_bounds_and_rate_from_the_current_input(make, seed):
    rng = np.random.default_rng(seed)
    low, span = rng.normal(0, 100, 3), 10 ** rng.uniform(-3, 3, 3)
    du_max, u0 = span * rng.uniform(0.01, 1, 3), low + span * rng.random(3)
    u = make(400, u_min=low, u_max=low + span, du_max=du_max, u0=u0, seed=seed)
    assert u.shape == (400, 3)
    assert ((low <= u) & (u <= low + span)).all()
    assert (np.abs(np.diff(np.vstack([u0, u]), axis=0)) <= du_max * (1 + 1e-9)).all()


@pytest.mark.parametrize("make", SIGNALS)
def test_shape_and_seed(make):
    first, again, other = (make(200, u_min=0, u_max=1, seed=seed) for seed in (1, 1, 2))
    assert first.shape == (200,)
    assert np.ptp(first) > 0.8
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert make(200, u_min=[0], u_max=1).shape == (200, 1)


@pytest.mark.parametrize("make", SIGNALS)
def test_channels_are_uncorrelated(make):
    assert abs(np.corrcoef(make(8000, u_min=[0, 0], u_max=1).T)[0, 1]) < 0.1


def test_holds_cover_their_range():
    u = random_steps(5000, u_min=0, u_max=1, hold=(3, 9))
    assert set(np.diff(np.flatnonzero(np.diff(u)))) == set(range(3, 10))


def test_prbs_has_the_autocorrelation_of_a_maximum_length_sequence():
    u = prbs(127 * 3, u_min=-1, u_max=1, hold=3).reshape(127, 3)
    assert not np.ptp(u, axis=1).any()
    assert {u[:, 0] @ np.roll(u[:, 0], lag) for lag in range(1, 127)} == {-1}


@pytest.mark.parametrize("du_max", [None, 0.01])
def test_multisine_is_flat_in_its_band_and_silent_outside(du_max):
    u = multisine(500, u_min=2, u_max=4, band=(0.02, 0.1), du_max=du_max)
    spectrum = np.abs(np.fft.rfft(u - u.mean()))
    expected = np.zeros(251)
    expected[10:51] = 1
    np.testing.assert_allclose(spectrum / spectrum.max(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("make", "mistake", "message"),
    [
        (prbs, {"steps": 0}, "steps"),
        (prbs, {"u_min": 2}, "u_min must be below u_max"),
        (prbs, {"u_max": np.inf}, "finite"),
        (prbs, {"u_min": [0, 0], "u_max": [1, 1, 1]}, "u_min must be one number"),
        (prbs, {"du_max": 0}, "du_max"),
        (prbs, {"u0": 5}, "u0"),
        (random_steps, {"hold": 5}, "shortest and longest"),
        (random_steps, {"hold": (5, 2)}, "hold"),
        (multisine, {"band": (1, 5)}, "band"),
        (multisine, {"steps": 5}, "widen"),
    ],
)
def test_mistakes_are_named(make, mistake, message):
    with pytest.raises(ValueError, match=message):
        make(**{"steps": 100, "u_min": 0, "u_max": 1} | mistake)
