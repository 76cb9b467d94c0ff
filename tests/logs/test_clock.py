import numpy as np
import pandas as pd
import pytest

from log_files import assert_reads_as, noted, plant_log, read

LOG = plant_log()
SECONDS = 30 * np.arange(len(LOG))


def dated(frame, form):
    return frame.assign(Time=frame.Time.dt.strftime(form))


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S,%f",
        "%d-%b-%y %H:%M:%S",
        "%b %d, %Y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%Y/%m/%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y%m%d %H:%M:%S",
        "%Y%m%d%H%M%S",
    ],
)
def test_date_forms(tmp_path, form):
    log = read(tmp_path, dated(LOG, form))
    assert_reads_as(log, LOG)
    assert (log.data.index == LOG.Time).all()


@pytest.mark.parametrize(
    "time",
    [
        LOG.Time.dt.strftime("%H:%M:%S"),
        LOG.Time.dt.strftime("%M:%S.0"),
        pd.to_timedelta(SECONDS + 86_000, unit="s"),
        SECONDS,
        SECONDS + 1_710_546_600,
        (SECONDS + 1_710_546_600) * 1000,
        (SECONDS + 1_710_546_600) * 10**9,
        45_366.5 + SECONDS / 86_400,
        (45_366.5 + SECONDS / 86_400).round(5),
    ],
)
def test_other_clocks(tmp_path, time):
    assert_reads_as(read(tmp_path, LOG.assign(Time=time)), LOG)


@pytest.mark.parametrize(
    ("name", "scale"), [("Time (min)", 60), ("time_ms", 1e-3), ("Time（h）", 3600), ("t", 1)]
)
def test_the_period_is_in_seconds(tmp_path, name, scale):
    frame = LOG.assign(Time=SECONDS / scale).rename(columns={"Time": name})
    assert_reads_as(read(tmp_path, frame), LOG)


def test_date_and_time_in_two_columns(tmp_path):
    frame = dated(LOG, "%H:%M:%S").assign(Day=LOG.Time.dt.strftime("%d.%m.%Y"))
    for options in ({}, {"time": ["day", "time"]}):
        assert (read(tmp_path, frame, **options).data.index == LOG.Time).all()


def test_a_temperature_called_t_is_no_clock(tmp_path):
    log = read(tmp_path, "u,T\n1,20\n1,24\n1,26\n1,27\n1,27.5\n")
    assert (list(log), log.dt) == (["u", "T"], None)


def test_an_ambiguous_date_is_not_guessed(tmp_path):
    frame = dated(plant_log(start="2024-02-01"), "%d/%m/%Y %H:%M:%S")
    with pytest.raises(ValueError, match=r"'01/02/2024 00:00:00' on line 2.*`dayfirst`"):
        read(tmp_path, frame)
    assert read(tmp_path, frame, dayfirst=True).data.index[0].month == 2
    assert read(tmp_path, frame, dayfirst=False).data.index[0].month == 1


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"])
def test_running_past_midnight_settles_the_order(tmp_path, form):
    frame = plant_log(start="2024-02-01 23:50")
    assert (read(tmp_path, dated(frame, form)).data.index == frame.Time).all()


def test_a_stated_order_must_fit(tmp_path):
    with pytest.raises(ValueError, match="contradicts"):
        read(tmp_path, dated(LOG, "%d/%m/%Y %H:%M:%S"), dayfirst=False)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M:%S %z"])
def test_zones_carry_a_log_through_the_end_of_summer_time(tmp_path, form):
    time = pd.date_range("2024-10-27 01:00", periods=len(LOG), freq="5min", tz="Europe/Berlin")
    log = read(tmp_path, dated(LOG.assign(Time=time), form))
    assert_reads_as(log, LOG, dt=300)
    assert (log.data.index == time).all()


def test_a_row_without_a_time_leaves_a_gap(tmp_path):
    frame = dated(LOG, "%Y-%m-%d %H:%M:%S")
    frame.loc[10, "Time"] = "#####"
    log = read(tmp_path, frame)
    assert log.groups.tolist() == [0] * 10 + [1] * 29
    assert noted(log, "no readable time in 'Time': line 12")


def test_unreadable_times_are_refused_unless_ignored(tmp_path):
    frame = LOG.assign(Time="morning")
    with pytest.raises(ValueError, match=r"'morning'.*`time`"):
        read(tmp_path, frame)
    assert_reads_as(read(tmp_path, frame, time=False, dt=30), LOG)


@pytest.mark.parametrize(("name", "scale"), [("Laufzeit [min]", 60), ("x (ms)", 1e-3)])
def test_a_clock_is_known_by_its_unit(tmp_path, name, scale):
    frame = LOG.assign(Time=SECONDS / scale).rename(columns={"Time": name})
    assert_reads_as(read(tmp_path, frame), LOG)


def test_a_signal_in_seconds_is_no_clock(tmp_path):
    log = read(tmp_path, "Dwell (s),y\n5,1\n5,2\n7,3\n7,4\n")
    assert (list(log), log.dt) == (["Dwell (s)", "y"], None)


@pytest.mark.parametrize(
    ("setting", "dt"),
    [
        ("Sample Interval,2.5e-3,s", 0.0025),
        ("# Sampling rate: 2 kHz", 0.0005),
        ("Ts [min],5", 300),
        ("dt = 10 ms", 0.01),
        ("Purge interval,5", None),
        ("Interval,00:00:10", None),
    ],
)
def test_a_stated_increment_gives_the_period(tmp_path, setting, dt):
    text = f"{setting}\n" + LOG.drop(columns="Time").to_csv(index=False)
    assert_reads_as(read(tmp_path, text), LOG, dt=dt)
    assert len(read(tmp_path, text, dt=2 * (dt or 1))) == (20 if dt else 40)


def test_a_clock_outranks_a_stated_increment(tmp_path):
    text = "Sample rate,1000 Hz\n" + LOG.assign(Time=SECONDS / 30).to_csv(index=False)
    assert_reads_as(read(tmp_path, text), LOG, dt=1)
