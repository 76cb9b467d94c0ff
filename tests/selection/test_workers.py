"""Threads, processes and a cluster all give the result of one worker, to the last bit."""

import joblib
import numpy as np
import pytest

from lazyctl import select_inputs, select_lags

X = np.random.default_rng(0).uniform(-2, 2, (150, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2]


def findings(jobs):
    raced = select_inputs(X, Y, search="racsam", winners=3, jobs=jobs)
    resampled = select_inputs(X[:, :3], Y, estimator="bootstrap", resamples=2, jobs=jobs)
    lags = select_lags(Y, u=X[:, 2], y_lags=1, u_lags=2, delay=0, estimator="blocked", jobs=jobs)
    local = select_inputs(X[:, :3], Y, global_inputs=False, jobs=jobs)
    accounts = [(s.winners, s.errors, s.predictions) for s in (raced, resampled, lags)]
    return accounts, local.predict(X[:5, :3]).tolist()


@pytest.mark.parametrize(("backend", "jobs"), [("threading", 3), ("loky", 2)])
def test_local_workers(backend, jobs):
    expected = findings(1)
    with joblib.parallel_config(backend=backend):
        assert findings(jobs) == expected


@pytest.mark.extras
def test_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    expected = findings(1)
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert findings(-1) == expected
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2 and all(executed.values())


def test_a_search_shows_one_bar_when_asked(capsys):
    select_inputs(X, Y, jobs=1)
    assert capsys.readouterr() == ("", "")
    selection = select_inputs(X, Y, jobs=1, progress=True)
    shown = capsys.readouterr().err
    assert shown.count("Scoring input sets") == 1
    assert f"{selection.candidates}/{selection.candidates}" in shown
