import matplotlib.pyplot as plt
import numpy as np
import pytest

from lazyctl import PID, run_loop


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def transformer_run(kp):
    pid = PID(kp=kp, ki=0.01, u_min=-0.5, u_max=0.8)
    return run_loop("transformer", pid, steps=60, label=f"gain {kp}")


def test_draws_every_signal_of_every_run_with_units():
    slow, fast = transformer_run(0.02), transformer_run(0.1)
    axes = slow.plot(fast).axes
    assert [axis.get_ylabel() for axis in axes] == [
        "top oil (°C)",
        "extra load (pu)",
        "demand (pu)",
        "ambient (°C)",
        "accumulated error",
    ]
    assert axes[-1].get_xlabel() == "time (h)"
    drawn = [line.get_ydata() for line in axes[0].lines]
    np.testing.assert_array_equal(drawn, np.hstack([slow.setpoint, slow.response, fast.response]).T)
    assert axes[-1].lines[1].get_ydata()[-1] == pytest.approx(60 * fast.scores.error)
    assert axes[0].get_legend().get_texts()[2].get_text().startswith("gain 0.1")


def test_refuses_runs_of_different_plants():
    other = run_loop("cubic", PID(kp=0.1, u_min=-1, u_max=1), steps=3)
    with pytest.raises(ValueError, match="same plant"):
        transformer_run(0.02).plot(other)
