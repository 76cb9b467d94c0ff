import numpy as np
import pandas as pd
import pytest

from lazyctl import NARX, read_log
from log_files import noted, plant_log, read

LOG = plant_log()


def files(folder, *frames):
    paths = [folder / f"{i}.csv" for i in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        frame.to_csv(path, index=False)
    return paths


def test_a_model_of_several_records_follows_the_plant(tmp_path):
    def record(start, seed):
        u, y = np.random.default_rng(seed).normal(size=30), [start]
        for move in u[:-1]:
            y.append(0.8 * y[-1] + 2 * move)
        return pd.DataFrame({"time": np.arange(30), "u": u, "y": y})

    log = read_log(files(tmp_path, record(0, 0), record(50, 1).drop(index=12)))
    assert log.sources == ("0.csv", "1.csv", "1.csv")
    model = NARX(y_lags=1, u_lags=1, dt=log.dt).fit(log[["u"]], log[["y"]], groups=log.groups)
    unseen = record(3, 2)
    simulated = model.simulate(unseen[["u"]], unseen[["y"]][:1])
    np.testing.assert_allclose(simulated, unseen[["y"]], atol=0.05)


def test_files_match_by_name(tmp_path):
    other = LOG.iloc[:, ::-1].rename(columns=str.upper).assign(Spare=1)
    log = read_log(files(tmp_path, LOG, other))
    np.testing.assert_array_equal(log.data[:40], log.data[40:])
    assert noted(log, "1.csv: Left out 'Spare'")


def test_files_at_different_periods(tmp_path):
    paths = files(tmp_path, LOG, plant_log(period="15s"))
    with pytest.raises(ValueError, match=r"1\.csv: the period is 15 s.*0\.csv it is 30 s.*`dt`"):
        read_log(paths)
    assert np.bincount(read_log(paths, dt=30).groups).tolist() == [40, 20]


@pytest.mark.parametrize("columns", [None, "level"])
def test_files_in_different_units(tmp_path, columns):
    frames = [pd.DataFrame({"u": [1, 2], f"Level ({unit})": [1, 2]}) for unit in ("m", "cm")]
    if columns is None:
        assert list(read_log(files(tmp_path, *frames))) == ["u"]
    else:
        with pytest.raises(ValueError, match="same units"):
            read_log(files(tmp_path, *frames), columns=columns)


@pytest.mark.parametrize(
    "option", [{"dt": 0}, {"dt": "soon"}, {"decimal": ";"}, {"max_gap": 5}, {"logged_dt": 1}]
)
def test_a_wrong_option_is_named(tmp_path, option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
        read(tmp_path, LOG, **option)


@pytest.fixture
def exports(data_folder):
    return data_folder / "raw"


def test_solar_controller_export(exports):
    log = read_log(exports / "solar_thermal_20170602.csv", missing=[888.8, -88.8, -999.9, -9999])
    assert (len(log), log.dt, log.groups.max()) == (1412, 60, 2)
    assert log.data.index[0] == pd.Timestamp("2017-06-02")
    assert log["temperatur sensor 1"].iloc[:2].tolist() == [18.0, 17.9]
    assert log.units["Temperatur Sensor 1 [ °C]"] == "°C"
    assert "temperatur sensor 5" not in log


def test_pump_test_bed_export(exports):
    path = exports / "skab_pump_valve1_0.csv"
    assert read_log(path).groups.max() == 53
    bridged = read_log(path, dt=1, max_gap=1)
    assert (len(bridged), bridged.groups.max()) == (1200, 0)


def test_labview_export(exports):
    path = exports / "labview_with_comments.lvm"
    with pytest.raises(ValueError, match="not evenly spaced"):
        read_log(path)
    log = read_log(path, dt=1, average=False)
    assert list(log) == ["Pressão ABS. (MPa)", "Temperatura (°C)", "Volume (ml)"]
    assert (len(log), log["temperatura"].iloc[0]) == (10, 5.479238)


def test_temperature_lab_export(exports):
    log = read_log(exports / "tclab_apmonitor_data.txt")
    assert (log.data.shape, log.dt, log.groups.max()) == ((201, 4), 3, 0)
