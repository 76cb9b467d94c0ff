"""One small log, and ways to save it."""

import numpy as np
import pandas as pd

from lazyctl import read_log


def plant_log(rows=40, start="2024-03-15 23:50", period="30s"):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Time": pd.date_range(start, periods=rows, freq=period),
            "Valve": rng.integers(0, 100, rows).astype(float),
            "Wärme °C": rng.normal(0, 5, rows).round(3),
            "Flow": rng.normal(1200, 5, rows).round(1),
        }
    )


def read(folder, content, **options):
    """Save a frame, text or bytes, and read it back."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path = folder / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, **options)


def assert_reads_as(log, frame, dt=30):
    signals = frame.drop(columns="Time")
    np.testing.assert_allclose(log[list(signals)], signals, rtol=1e-14)
    assert len(list(log)) == signals.shape[1]
    assert log.dt == dt
    assert not log.groups.any()


def noted(log, words):
    return any(words in note for note in log.notes)
