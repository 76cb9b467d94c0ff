"""The result of reading a log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import NDArray

from lazyctl.logs import names

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log:
    """Evenly spaced samples. `log["valve"]` or `log[["valve", "flow"]]` finds names in any case.

    Attributes
    ----------
    data : (rows, signals) frame of floats, indexed by time. NaN marks a missing reading.
    groups : (rows,) labels from 0, one for each unbroken stretch. Pass it to `fit` or `identify`.
    dt : seconds between rows; None if neither the file nor the caller gave a period.
    units : the unit of each signal that states one.
    sources : the file that each stretch came from.
    notes : what was skipped, dropped, held or assumed, and why, a sentence or two each.
    """

    data: pd.DataFrame
    groups: NDArray[np.int64]
    dt: float | None
    units: dict[str, str]
    sources: tuple[str, ...]
    notes: tuple[str, ...]

    @overload
    def __getitem__(self, wanted: str) -> pd.Series: ...
    @overload
    def __getitem__(self, wanted: list[str] | tuple[str, ...]) -> pd.DataFrame: ...
    def __getitem__(self, wanted: str | Sequence[str]) -> pd.Series | pd.DataFrame:
        """The signals, named as they were asked for, so that a model finds them by its names."""
        available = list(self.data.columns)
        if isinstance(wanted, str):
            return self.data[names.find(wanted, available)].rename(wanted)
        found = [names.find(name, available) for name in wanted]
        return self.data[found].set_axis(list(wanted), axis=1)

    def __iter__(self) -> Iterator[str]:
        return iter(self.data.columns)

    def __contains__(self, name: str) -> bool:
        return bool(names.matches(name, list(self)))

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        period = f", every {self.dt:g} s" if self.dt else ""
        summary = f"Log of {len(self)} rows in {len(self.sources)} stretch(es){period}"
        return "\n- ".join([f"{summary}: {names.listing(self)}", *self.notes])
