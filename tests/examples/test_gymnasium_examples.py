import re

import pytest


@pytest.fixture
def last_return(output_of):
    return lambda name, **size: float(re.findall(r"-?\d[\d.]*", output_of(name, **size))[-1])


def test_the_pendulum_is_swung_up(last_return):
    assert last_return("pendulum", episodes=3, trials=1) > -260  # left alone, it gets -979


def test_the_car_reaches_the_summit(last_return):
    assert last_return("mountain_car", episodes=3) > 85
