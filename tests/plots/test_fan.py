import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from lazyctl import Forecaster


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.date_range("2024-01-01", periods=90, tz="UTC"),
        pd.period_range("2000-01", periods=90, freq="M"),
        pd.timedelta_range(0, periods=90, freq="s"),
    ],
)
def test_the_fan_shows_each_channel_with_its_bands(index):
    noise = np.random.default_rng(0).normal(size=(90, 2))
    frame = pd.DataFrame(noise, index, columns=["flow", "cost in $ or $$"])
    forecast = Forecaster(lags=2, strategy="direct", k=20).fit(frame.iloc[:80]).forecast(10)
    figure = forecast.plot(actual=frame.iloc[80:], levels=(0.5, 0.9))
    figure.canvas.draw()
    for channel, axis in enumerate(figure.axes):
        lines = {line.get_label(): line.get_ydata() for line in axis.lines}
        np.testing.assert_array_equal(lines["forecast"], forecast[:, channel])
        np.testing.assert_array_equal(lines["actual"], noise[80:, channel])
        top = axis.collections[0].get_paths()[0].vertices[:, 1].max()
        assert top == forecast.interval(0.9)[1][:, channel].max()
    assert [axis.get_ylabel() for axis in figure.axes] == list(frame)
    plt.close(figure)
