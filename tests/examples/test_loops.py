import re

import pytest


@pytest.fixture
def printed_by(output_of):
    """The decimal numbers that an example prints."""
    return lambda name, **size: [*map(float, re.findall(r"-?\d+\.\d+", output_of(name, **size)))]


def test_your_own_loop_learns_the_tank(printed_by):
    assert printed_by("own_loop", steps=360)[0] < 0.03


def test_the_study_finds_the_gains_and_beats_a_fixed_pi(printed_by):
    *gains, pi, lazy = printed_by("python_control_study", rows=800, hold=40)
    assert gains[::2] == pytest.approx(gains[1::2], rel=0.1)
    assert lazy < pi


def test_the_shadow_takes_over_and_tracks(printed_by):
    first_move, pid, lazy = printed_by("shadow_and_take_over", shadow=500, active=200)
    assert first_move <= 100 * 3 / 19 and lazy < pid


@pytest.mark.extras
def test_the_opc_ua_loop_outlives_its_server(printed_by):
    pytest.importorskip("asyncua")
    outage, lowest, highest, error = printed_by("opc_ua", hold=25)
    assert outage > 0.2 and lowest >= 0 and highest <= 90 and error < 0.2
