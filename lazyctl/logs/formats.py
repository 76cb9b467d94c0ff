"""Files that hold typed columns under their names, each read by its own library."""

import importlib
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lazyctl.logs import names, options
from lazyctl.logs.options import too_big


@dataclass(frozen=True)
class Columns:
    frame: pd.DataFrame
    units: dict[str, str] = field(default_factory=dict)
    settings: list[str] = field(default_factory=list)  # such as "Ts=0.1"


def read_parquet(path: Path) -> Columns:
    file = _extra("pyarrow.parquet", "parquet").ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    _check_size(file.metadata.num_rows, sum(group.total_byte_size for group in groups))
    return Columns(file.read(use_pandas_metadata=True).to_pandas())


def read_comtrade(path: Path, encoding: str | None, notes: list[str]) -> Columns:
    comtrade = _extra("comtrade", "comtrade")
    record = comtrade.Comtrade(use_numpy_arrays=True, use_double_precision=True)
    try:
        record.load(str(path), encoding=encoding or "utf-8")
    except (comtrade.ComtradeError, ValueError, LookupError, TypeError, struct.error) as error:
        raise ValueError(
            f"this is not a readable COMTRADE record ({error}). Copy it again, or set the "
            "`encoding` option if its names are not in UTF-8."
        ) from error
    _check_size(record.total_samples, 8 * record.total_samples * record.channels_count)
    labels = names.numbered(["time", *record.analog_channel_ids, *record.status_channel_ids])
    units = ["s", *(channel.uu for channel in record.cfg.analog_channels)]
    frame = pd.DataFrame(
        np.column_stack([record.time, *record.analog, *record.status]), None, labels
    )
    # The library fills up a short data file with zeros.
    rows = len(np.trim_zeros(np.asarray(record.time), "b"))
    if rows < len(frame):
        notes.append(f"The data end after {rows} of the {len(frame)} samples that are announced.")
    return Columns(frame[:rows], dict(zip(labels, units, strict=False)))


def read_matlab(path: Path, notes: list[str]) -> Columns:
    """The vectors and matrices of the commonest length, also from inside structures."""
    from scipy.io import matlab

    cure = "Save plain vectors, matrices or structures of them, with save(..., '-v7')."
    try:
        for _, shape, _ in matlab.whosmat(path):
            _check_size(max(shape, default=0), 8 * np.prod(shape, dtype=float))
        arrays = dict(_arrays(matlab.loadmat(path, simplify_cells=True), ""))
    except (matlab.MatReadError, NotImplementedError, TypeError, OSError, zlib.error) as error:
        raise ValueError(f"this MATLAB file cannot be read ({error}). {cure}") from error
    lengths = Counter[int]()
    for array in arrays.values():
        if array.ndim in (1, 2) and array.size > 1:
            lengths[max(array.shape)] += array.size
    if not lengths:
        raise ValueError(f"this MATLAB file holds no arrays of numbers. {cure}")
    rows = lengths.most_common(1)[0][0]
    leaves = Counter(name.rpartition(".")[2] for name in arrays)
    columns, settings, others = {}, [], []
    for name, array in arrays.items():
        leaf = name.rpartition(".")[2]
        label = leaf if leaves[leaf] == 1 else name
        if array.size == 1:
            settings.append(f"{leaf}={array.item():.15e}")
        elif array.shape == (rows,):
            columns[label] = array
        elif array.ndim == 2 and max(array.shape) == rows:
            vectors = array.T if len(array) == rows else array
            columns |= {f"{label}_{i + 1}": vector for i, vector in enumerate(vectors)}
        else:
            others.append(name)
    if others:
        notes.append(f"Left out {names.listing(others)}: the other arrays have {rows} rows.")
    return Columns(pd.DataFrame(columns), settings=settings)


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, part in value.items():
            if not key.startswith("__"):
                yield from _arrays(part, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        for i, part in enumerate(value):
            yield from _arrays(part, f"{name}_{i + 1}")
    elif np.asarray(value).dtype.kind in "biuf":
        yield name, np.asarray(value, dtype=np.float64)


def _extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f'this format needs an extra: pip install "lazyctl[{extra}]".') from error


def _check_size(rows: int, size: float) -> None:
    if rows > options.MAX_ROWS or size > options.MAX_BYTES:
        raise too_big(f"the file holds {rows:,} rows and {size / 1e9:.2f} GB")
