import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.fixture
def last_return(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(name, **size):
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"](**size)
        plt.close("all")
        assert (tmp_path / f"{name}.png").stat().st_size
        return float(re.findall(r"-?\d[\d.]*", capsys.readouterr().out)[-1])

    return run


def test_the_pendulum_is_swung_up(last_return):
    assert last_return("pendulum", episodes=3, trials=1) > -260  # left alone, it gets -979


def test_the_car_reaches_the_summit(last_return):
    assert last_return("mountain_car", episodes=3) > 85
