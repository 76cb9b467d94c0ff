import control
import numpy as np
import pytest

from lazyctl import PID, make_plant, run_loop
from lazyctl.plots.closed_loop import plot_comparison

pytestmark = pytest.mark.usefixtures("workspace")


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


def test_a_comparison_overlays_each_change_of_set_point_from_0_to_100():
    follower = make_plant(control.tf(1, [1, 0], 1))
    setpoint = np.repeat([0.0, 2.0, -1.0, 5.0], [4, 20, 20, 2])  # the last is cut short
    run = run_loop(follower, PID(kp=0, ki=1.5, u_min=-9, u_max=9), setpoint=setpoint, label="keen")
    close_up = plot_comparison([run], 3).axes[-1]
    drawn = [line.get_ydata() for line in close_up.lines[1:]]
    np.testing.assert_allclose(drawn, [[0, 150, 75, 112.5]] * 2, atol=1e-3)
    assert close_up.get_title("left") == "keen: mean overshoot 50%"
