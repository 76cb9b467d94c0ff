"""Choose a plant model's structure from its log."""

import copy
import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import positive_number
from lazyctl.identification.candidates import Candidate
from lazyctl.identification.climbing import Ledger, Search
from lazyctl.identification.evidence import Evidence
from lazyctl.identification.examination import examine
from lazyctl.identification.holdout import Holdout
from lazyctl.identification.moves import Space
from lazyctl.identification.screening import screen
from lazyctl.models.narx import NARX
from lazyctl.tapes.record import read_record

_USUAL_ROWS = 1500
_USUAL_BUDGET = 18e6  # in the units of `Candidate.query_work`


def identify(
    u: ArrayLike,
    y: ArrayLike,
    d: ArrayLike | None = None,
    *,
    groups: Any = None,
    dt: float | None = None,
    feedthrough: bool = False,
    effort: float = 1.0,
    jobs: int = -1,
    progress: bool | None = None,
) -> NARX:
    """Fit a `NARX` to a log, choosing its lags, delays, inputs and local models.

    Candidates race on the error of free runs over held-out blocks of the log. Of those that do
    equally well, the smallest is returned, fitted to the whole log. Its `diagnosis` attribute is
    what `diagnose` says of it, and is not saved. Poor excitation or a poor fit gives a warning.

    Parameters
    ----------
    u, y, d, groups
        As for `NARX.fit`: inputs, outputs, measured disturbances and experiment labels.
    dt : float, optional
        The sample time. A pandas index of times supplies it, in seconds.
    feedthrough : bool
        Allow u[t] to reach y[t], and search longer among larger models. Controllers refuse
        a delay of 0.
    effort : float
        Multiplies the budget. It counts operations, not seconds, so results repeat.
    jobs : int
        Workers, as joblib counts them: -1 is every core. The result does not depend on it.
    progress : bool, optional
        Show a progress bar. By default a terminal gets one.
    """
    positive_number(effort, "effort", "number, 1 by default")
    NARX(dt=dt)  # refuses a wrong dt before the search, not after
    evidence = Evidence(read_record(u, y, d, groups))
    best = _choose(evidence, feedthrough, effort, jobs, progress)
    structure = evidence.structure(best.lags)
    lags: dict[str, Any] = {f"{s}_lags": getattr(structure, s) or None for s in "yud"}
    options = lags | best.options(evidence.rows)
    model = NARX(dt=dt, saturation=evidence.saturation, **options).fit(u, y, d, groups=groups)
    model.diagnosis = examine(copy.deepcopy(model), evidence)
    for warning in model.diagnosis.warnings:
        warnings.warn(warning, stacklevel=2)
    return model


def _choose(
    evidence: Evidence, feedthrough: bool, effort: float, jobs: int, progress: bool | None
) -> Candidate:
    from rich.console import Console
    from rich.progress import Progress

    newest, length = 0 if feedthrough else 1, np.clip(evidence.rows / _USUAL_ROWS, 1, 60)
    # Bigger models cost more.
    budget = effort * _USUAL_BUDGET * max(length**0.6, 4 if feedthrough else 1)
    shown = sys.stderr.isatty() if progress is None else progress
    with Progress(console=Console(stderr=True), transient=True, disable=not shown) as bar:
        task = bar.add_task("Identifying", total=budget)
        space = Space(evidence, screen(evidence, newest), newest)
        holdout = Holdout(
            evidence, space.depth, int(_USUAL_ROWS * length**0.2), evidence.saturation
        )
        ledger = Ledger(holdout, jobs, lambda spent: bar.update(task, completed=spent))
        return Search(space, ledger, budget, thrift=0.005 if feedthrough else 0.03).best()
