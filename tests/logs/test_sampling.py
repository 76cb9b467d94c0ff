import numpy as np
import pandas as pd
import pytest

from log_files import assert_reads_as, noted, plant_log, read

LOG = plant_log()


def timed(seconds):
    return pd.DataFrame({"time": seconds, "y": np.arange(len(seconds))})


@pytest.mark.parametrize("start", [0, 12_345, 499_000])
def test_slices_of_a_two_microsecond_grid(tmp_path, start):
    seconds = np.linspace(0, 1, 500_001)[start : start + 500]
    log = read(tmp_path, timed(seconds))
    assert (log.dt, log.groups.max(), log.notes) == (2e-6, 0, ())
    log = read(tmp_path, timed(np.delete(seconds, 200)))
    assert log.groups.tolist() == [0] * 200 + [1] * 299
    assert noted(log, "before line 202")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("jitter", [0.01, 0.1, 0.24])
def test_jitter_is_no_gap_but_a_lost_sample_is(tmp_path, seed, jitter):
    ticks = np.delete(np.arange(300), 100)
    log = read(
        tmp_path, timed(5 * (ticks + np.random.default_rng(seed).uniform(-1, 1, 299) * jitter))
    )
    assert log.dt == 5
    assert log.groups.tolist() == [0] * 100 + [1] * 199
    assert log["y"].tolist() == list(range(299))


def test_a_period_that_is_not_round_is_kept(tmp_path):
    log = read(tmp_path, timed((np.arange(5000) / 610.35).round(4)))
    assert log.dt == pytest.approx(1 / 610.35, rel=1e-3)
    assert not log.groups.any()


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        (np.arange(40)[::-1], "reversed"),
        (np.random.default_rng(0).permutation(40), "Sorted"),
        (np.r_[0:10, 11, 10, 12:40], "Sorted"),
        (np.r_[0:25, 15:40], "repeats"),
        (np.arange(40).repeat(2), "repeats"),
    ],
)
def test_order_and_repeats(tmp_path, rows, note):
    log = read(tmp_path, LOG.iloc[rows])
    assert_reads_as(log, LOG)
    assert noted(log, note)


@pytest.mark.parametrize("dt", [None, 2])
def test_a_clock_that_goes_back_starts_a_stretch(tmp_path, dt):
    log = read(tmp_path, timed(np.r_[0:30, 10:40]), dt=dt, average=False)
    assert log["y"].tolist() == list(range(0, 60, dt or 1))
    assert np.bincount(log.groups).tolist() == [30 // (dt or 1)] * 2


@pytest.mark.parametrize("stray", [10.1, 10.3, 10.5, 10.7, 10.9])
def test_a_row_between_the_samples_is_dropped(tmp_path, stray):
    log = read(tmp_path, timed(np.r_[0:11, stray, 11:40]))
    assert log.data.index.tolist() == list(range(40))
    assert noted(log, "line 13")


def test_uneven_rows_need_a_period(tmp_path):
    frame = timed(np.random.default_rng(0).exponential(size=200).cumsum())
    with pytest.raises(ValueError, match=r"not evenly spaced.*`dt`"):
        read(tmp_path, frame)
    np.testing.assert_allclose(np.diff(read(tmp_path, frame, dt=2).data.index), 2)


def test_times_that_lost_their_seconds(tmp_path):
    frame = LOG.assign(Time=LOG.Time.dt.floor("min"))
    with pytest.raises(ValueError, match=r"share their time.*`dt`"):
        read(tmp_path, frame)
    np.testing.assert_allclose(
        read(tmp_path, frame, dt=60)["flow"], LOG.Flow.rolling(2).mean()[1::2]
    )
    assert_reads_as(read(tmp_path, frame, time="none", dt=30), LOG)


def test_a_change_of_rate_never_passes_for_even_samples(tmp_path):
    slower = read(tmp_path, timed(np.r_[0:100, 100:600:10]))
    assert np.bincount(slower.groups).tolist() == [101] + [1] * 49
    burst = read(tmp_path, timed(np.r_[0:1000:10, 1000:1010, 1010:2000:10]))
    assert burst.data.index.tolist() == list(range(0, 2000, 10))
