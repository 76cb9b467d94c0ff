import numpy as np
import pytest

from lazyctl import NARX, OptimalController


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_settled_loop_does_not_flood_the_memory(noise):
    random = np.random.default_rng(0)
    u, y = random.uniform(-1, 1, 300), np.zeros(300)
    for t in range(299):
        y[t + 1] = 0.8 * y[t] + 0.2 * np.tanh(2 * u[t])
    model = NARX(y_lags=2, u_lags=2).fit(u, y + noise * random.normal(size=300))
    controller, state = OptimalController(model, u_min=-1, u_max=1, horizon=8), 0.0
    for _ in range(3000):
        move = controller.step(state + noise * random.normal(), 0.3)[0]
        state = 0.8 * state + 0.2 * np.tanh(2 * move)
    assert state == pytest.approx(0.3, abs=0.03)
    assert 0 < controller.model.n_samples - model.n_samples < 150
