import numpy as np
import pandas as pd
import pytest

from log_files import noted, plant_log, read

FAST = plant_log(rows=600, period="100ms")


def archive(**tags):
    parts = (pd.DataFrame({"time": t, "tag": name, "value": v}) for name, (t, v) in tags.items())
    return pd.concat(parts)


@pytest.mark.parametrize("dt", [2, "2s", "2000 ms", pd.Timedelta(seconds=2)])
def test_a_fast_log_is_averaged_as_pandas_does(tmp_path, dt):
    log = read(tmp_path, FAST, dt=dt)
    expected = FAST.resample("2s", on="Time").mean()
    np.testing.assert_allclose(log.data, expected, atol=1e-12)
    assert (log.data.index == expected.index).all()
    assert noted(log, "600 reading(s) to 2 s and averaged")


def test_averaged_inputs_and_sampled_outputs_keep_an_integrator_exact(tmp_path):
    u = FAST.Valve.to_numpy()
    frame = pd.DataFrame({"u": u, "y": 0.1 * (u.cumsum() - u)})
    log = read(tmp_path, frame, logged_dt=0.1, dt=2, average="u")
    np.testing.assert_allclose(np.diff(log["y"]), 2 * log["u"].to_numpy()[:-1])


def test_tags_at_different_rates(tmp_path):
    fast, slow = np.arange(60), np.arange(0, 60, 10)
    long = archive(u=(fast, fast), y=(slow, slow))
    wide = long.pivot(index="time", columns="tag", values="value").reset_index()
    for frame in (long, wide):
        with pytest.raises(ValueError, match=r"'y' .*every 10.*`dt`"):
            read(tmp_path, frame, columns=["u", "y"])
        log = read(tmp_path, frame, dt=5)
        assert log["u"].tolist() == list(range(2, 60, 5))
        assert log["y"].tolist() == slow.repeat(2).tolist()
        assert noted(log, "6 row(s) hold an earlier reading")


def test_a_held_reading_never_comes_from_the_future(tmp_path):
    slow = np.arange(3.5, 100, 7)
    log = read(tmp_path, archive(u=(np.arange(100), 1), y=(slow, slow)), dt=1)
    age = (log.data.index - log["y"].to_numpy())[4:]
    assert ((age >= 0) & (age < 7)).all()
    assert log["y"].iloc[:4].isna().all()


def test_a_polled_tag_has_gaps_and_one_logged_on_change_is_held(tmp_path):
    polled, changes = np.r_[0:50, 53:100], np.array([0, 4, 30, 37, 80])
    frame = archive(y=(polled, polled), u=(changes, changes))
    log = read(tmp_path, frame, dt=1)
    assert np.flatnonzero(log["y"].isna()).tolist() == [50, 51, 52]
    assert log["u"].tolist() == changes.repeat(np.diff(changes, append=100)).tolist()
    bridged = read(tmp_path, frame, columns="y", dt=1, max_gap=3)
    assert bridged["y"].loc[49:53].tolist() == [49, 49, 49, 49, 53]
    assert read(tmp_path, frame, columns="y", dt=1, max_gap=2).groups.max() == 1


def test_a_bad_reading_ends_the_hold(tmp_path):
    frame = archive(y=(np.arange(9), 1), u=([0, 2, 7], [1, "Bad", 2]))
    np.testing.assert_equal(read(tmp_path, frame, dt=1)["u"].tolist(), [1, 1, *[np.nan] * 5, 2, 2])


def test_a_long_silence_splits_the_record_and_costs_nothing(tmp_path):
    seconds = np.r_[0:20, 10**9 : 10**9 + 20]
    log = read(tmp_path, pd.DataFrame({"time": seconds, "y": 1}), dt=2)
    assert log.groups.tolist() == [0] * 10 + [1] * 10


def test_too_short_a_period_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"`dt`.*the limit is"):
        read(tmp_path, FAST, dt=1e-9)


@pytest.mark.parametrize("dt", [3, 7, 50])
@pytest.mark.parametrize("regular", [False, True])
def test_a_tag_logged_on_change_is_averaged_by_time_held(tmp_path, dt, regular):
    random = np.random.default_rng(0)
    holds = np.tile([9, 11], 30) if regular else random.integers(1, 40, 60)
    levels = np.tile([1, 0], 30) if regular else random.normal(size=60)
    log = read(tmp_path, archive(u=(holds.cumsum() - holds, levels)), dt=dt)
    every_second = np.r_[levels.repeat(holds), np.full(dt, levels[-1])]
    expected = every_second[: len(log) * dt].reshape(-1, dt).mean(axis=1)
    np.testing.assert_allclose(log["u"], expected, atol=1e-12)
