"""How far a model can be trusted, in numbers and in words."""

import dataclasses
from typing import Any

import numpy as np

from lazyctl.identification.holdout import Holdout
from lazyctl.identification.residuals import Correlation
from lazyctl.identification.richness import Excitation
from lazyctl.models.narx import NARX
from lazyctl.tapes.structure import Structure

_POOR_FIT = 0.3
_POOR_GAIN = 0.8  # of the error of holding the last measurement
_LEAST_RISES = 4  # rise times that a log must span to show steady states


@dataclasses.dataclass(frozen=True)
class Trial:
    """Free runs on blocks of a log that the model was not given."""

    structure: Structure
    times: np.ndarray  # (steps,) rows of the log
    ahead: np.ndarray  # (steps,) steps since the last measurement that the run was given
    simulated: np.ndarray  # (steps, outputs)
    errors: np.ndarray  # (steps, outputs)
    spread: np.ndarray  # (outputs,) deviations of the measurements

    @property
    def rmse(self) -> np.ndarray:
        return np.sqrt(np.mean(self.errors**2, axis=0))

    @property
    def fit(self) -> np.ndarray:
        """1 - RMSE / deviation: 1 is exact, and 0 is no better than the mean."""
        return 1 - self.rmse / self.spread

    @property
    def early_error(self) -> float:
        """Over the first steps of each run, which matter most to a controller; in deviations."""
        return float(np.mean(np.abs(self.errors[self.ahead <= 5]) / self.spread))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What `diagnose` found. Print it, call `to_dict`, or pass it to `write_report`.

    Attributes
    ----------
    rmse, arx_rmse : (outputs,) errors of free runs on held-out blocks, in the outputs' units.
    linear_suffices : the best linear ARX model does about as well, or better.
    well_excited : every input moved enough to reveal its effect.
    residuals_pass : the one-step errors are correlated with neither their past nor any input.
    dropped : the reason for each input or disturbance that the model does not use.
    warnings : reasons to distrust the model, each with its cure.
    """

    _model: NARX
    _holdout: Holdout
    _lazy: Trial
    _arx: Trial
    _rise_time: int  # steps
    _one_step: np.ndarray  # (outputs,) RMSE
    _correlations: list[Correlation]
    _excitation: list[Excitation]
    linear_suffices: bool
    dropped: dict[str, str]

    @property
    def rmse(self) -> np.ndarray:
        return self._lazy.rmse

    @property
    def arx_rmse(self) -> np.ndarray:
        return self._arx.rmse

    @property
    def well_excited(self) -> bool:
        return not any(entry.problem for entry in self._excitation)

    @property
    def residuals_pass(self) -> bool:
        return all(test.passed for test in self._correlations)

    @property
    def warnings(self) -> list[str]:
        found = [f"Poor excitation: {e.problem}." for e in self._excitation if e.problem]
        lazy, tape = self._lazy, self._holdout.evidence.tape
        # Runs that gaps cut short fit a slow output well, even if nothing explains it.
        held = np.sqrt(np.mean((tape[lazy.times] - tape[lazy.times - lazy.ahead]) ** 2, axis=0))
        for column, name in enumerate(self._model.y_names):
            if not self._holdout.evidence.varies[column]:
                found.append(f"{name} never changes, so there is nothing to learn of it.")
            elif lazy.fit[column] < _POOR_FIT or lazy.rmse[column] > _POOR_GAIN * held[column]:
                found.append(
                    f"Poor fit: free runs explain little of {name}. Look for a missing input or "
                    "disturbance, move the inputs more, or try a longer sample period."
                )
        if (rows := self._holdout.evidence.rows) < _LEAST_RISES * self._rise_time:
            found.append(
                f"Short log: the model needs about {self._rise_time} steps to answer a step, and "
                f"has only {rows} rows, so its steady-state gains are guesses. Log for longer."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """Everything in the summary, as plain values that JSON can hold."""
        model, lazy, arx = self._model, self._lazy, self._arx
        figures = {"rmse": lazy.rmse, "fit": lazy.fit, "arx_rmse": arx.rmse, "arx_fit": arx.fit}
        figures["one_step_rmse"] = self._one_step
        options = model._rule.options()
        lags = _lags_by_name(model, lazy.structure)
        return {
            "rows": len(self._holdout.evidence.tape),
            "samples": model.n_samples,
            "dt": model.dt,
            "lags": lags,
            "delay": {n: lags[n][0] for n in (*model.u_names, *model.d_names) if lags[n]},
            "dropped": dict(self.dropped),
            "saturation": self._saturation(),
            "local_models": {n: list(v) if type(v) is tuple else v for n, v in options.items()},
            "horizon": int(lazy.ahead.max()),
            "outputs": {
                name: {key: float(values[i]) for key, values in figures.items()}
                for i, name in enumerate(model.y_names)
            },
            "arx_lags": _lags_by_name(model, arx.structure),
            "linear_suffices": self.linear_suffices,
            "residuals_pass": self.residuals_pass,
            "residual_tests": [
                {k: getattr(test, k) for k in ("output", "against", "largest", "bound", "passed")}
                for test in self._correlations
            ],
            "well_excited": self.well_excited,
            "excitation": [dataclasses.asdict(entry) for entry in self._excitation],
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        facts, lines = self.to_dict(), ["Lags"]
        for name, lags in facts["lags"].items():
            used = ", ".join(map(str, lags)) or f"dropped: {self.dropped.get(name, 'not used')}"
            lines.append(f"  {name}: {used}")
        lines.append(f"Free runs of up to {facts['horizon']} steps on held-out blocks")
        lines += [
            f"  {name}: RMSE {row['rmse']:.3g} (fit {row['fit']:.1%}); "
            f"linear ARX {row['arx_rmse']:.3g} (fit {row['arx_fit']:.1%})"
            for name, row in facts["outputs"].items()
        ]
        return "\n".join([*lines, *self._verdicts(), *(f"Warning: {w}" for w in self.warnings)])

    def _saturation(self) -> dict[str, list[float | None]]:
        return {
            name: [float(limit) if np.isfinite(limit) else None for limit in pair]
            for name, pair in zip(self._model.y_names, self._holdout.bounds.T, strict=True)
            if np.isfinite(pair).any()
        }

    def _verdicts(self) -> list[str]:
        if self.linear_suffices:
            said = ["A linear ARX model does as well on this log."]
        else:
            said = ["The lazy model beats the best linear ARX model on this log."]
            if self._arx.early_error < 0.5 * self._lazy.early_error:
                said.append("Over the first few steps, though, the linear model is far better.")
        for name, pair in self._saturation().items():
            limits = " and ".join(f"{limit:g}" for limit in pair if limit is not None)
            said.append(f"{name} saturates at {limits}, and so do its predictions.")
        if self.well_excited:
            said.append("The inputs excite the plant enough.")
        failed = [test for test in self._correlations if not test.passed]
        if not failed:
            said.append("The residuals pass the correlation tests.")
        if own := [test.output for test in failed if test.against is None]:
            said.append(
                f"The residuals of {', '.join(own)} are correlated with their own past. Sensor "
                "noise or an unmeasured load does that, and free runs can still be good."
            )
        if drivers := dict.fromkeys(test.against for test in failed if test.against):
            said.append(
                f"The residuals are correlated with {', '.join(drivers)}: the model misses part "
                "of that effect, or the log was taken under feedback."
            )
        return said


def channel_names(model: NARX) -> list[str]:
    """A name for each column of the tape."""
    return [*model.y_names, *model.u_names, *model.d_names]


def _lags_by_name(model: NARX, structure: Structure) -> dict[str, list[int]]:
    every = structure.y + structure.u + structure.d
    return dict(zip(channel_names(model), map(list, every), strict=True))
