import numpy as np
import pandas as pd
import pytest
from dateutil.relativedelta import MO
from pandas import offsets
from pandas.tseries.holiday import USFederalHolidayCalendar

import lazyctl

HOLIDAYS = ["2024-01-15", "2024-03-27", "2024-03-28", "2024-04-01"]


@pytest.mark.parametrize(
    "step",
    [
        pd.DateOffset(months=1),
        2 * pd.DateOffset(days=1, hours=3),
        pd.DateOffset(months=1, day=1, weekday=MO(2)),
        offsets.CustomBusinessDay(holidays=HOLIDAYS),
        offsets.CustomBusinessDay(weekmask="Sun Mon Tue"),
        offsets.CustomBusinessDay(calendar=np.busdaycalendar("1110001", HOLIDAYS)),
        offsets.CustomBusinessMonthBegin(calendar=USFederalHolidayCalendar()),
        offsets.BusinessHour(start="06:00", end="22:00"),
        offsets.BusinessDay(offset=pd.Timedelta("1min")),
        offsets.BusinessDay(),
        offsets.MonthEnd(),
    ],
    ids=repr,
)
def test_a_forecast_keeps_to_the_calendar_also_after_saving(tmp_path, step):
    labels = pd.date_range("2024-01-02", periods=72, freq=step)
    series = pd.Series(np.sin(np.arange(60)), labels[:60])
    lazyctl.Forecaster(lags=2).fit(series).save(tmp_path / "model.lazy")
    forecast = lazyctl.load(tmp_path / "model.lazy").forecast(12)
    assert forecast.index.tolist() == labels[60:].tolist()
