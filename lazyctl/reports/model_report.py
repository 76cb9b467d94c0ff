"""The HTML report of a diagnosis."""

import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np

from lazyctl.identification.diagnosis import Diagnosis, channel_names
from lazyctl.identification.summary import model_sentence, verdicts
from lazyctl.reports import model_plots as plots
from lazyctl.reports.page import Page

# Names are plain text, and the browser's fonts draw them, in any script.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lazyctl",
    "font.size": 9,
}


def report_page(diagnosis: Diagnosis, title: str, notes: Sequence[str]) -> Page:
    report = _Report(diagnosis, title)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        report.summary()
        report.free_runs()
        report.residuals()
        report.responses()
        report.coverage()
        report.omissions(notes)
    return report.page


class _Report:
    def __init__(self, diagnosis: Diagnosis, title: str) -> None:
        self.diagnosis, self.facts, self.page = diagnosis, diagnosis.to_dict(), Page(title)
        self.evidence, self.names = diagnosis._holdout.evidence, channel_names(diagnosis._model)
        self.outputs = self.names[: self.evidence.outputs]
        self.drivers = [c for c in self.evidence.drivers if self.facts["lags"][self.names[c]]]
        self.labels = [_label(name) for name in self.names]

    def summary(self) -> None:
        facts, page = self.facts, self.page
        period = f", one every {facts['dt']:g} s" if facts["dt"] else ""
        page.text(f"{facts['rows']:,} rows{period}. The model holds {facts['samples']:,} samples.")
        page.items(facts["warnings"], "warnings")
        page.items(verdicts(facts), "verdicts")
        page.table(
            ["Output", "Free-run RMSE", "Fit", "Linear ARX: RMSE", "Fit", "One-step RMSE"],
            (
                [
                    name,
                    *(f"{row['rmse']:.3g}", f"{row['fit']:.1%}"),
                    *(f"{row['arx_rmse']:.3g}", f"{row['arx_fit']:.1%}"),
                    f"{row['one_step_rmse']:.3g}",
                ]
                for name, row in facts["outputs"].items()
            ),
        )
        page.text("Fit is 1 − RMSE / standard deviation: 100% is exact, and 0% is the mean's.")
        rule = facts["local_models"]
        local = rule and (
            f" Local models of degree {_listed(rule['degree'], ' and ')} on "
            f"{_listed(rule['k'], ' to ')} neighbours, by {rule['metric'].title()} distance."
        )
        page.section(
            "Model", f"{model_sentence(facts)}{local or ''} An input's first lag is its delay."
        )
        page.table(
            ["Signal", "Lags", "Lags of the linear ARX"],
            (
                [name, _listed(lags) or "dropped", _listed(facts["arx_lags"][name])]
                for name, lags in facts["lags"].items()
            ),
        )

    def free_runs(self) -> None:
        self.page.section(
            "Measured against simulated",
            f"Free runs of up to {self.facts['horizon']} steps, each on a block of the log that "
            "the model was not given. A run starts from measurements at a tick, and then sees "
            "only the inputs. If these blocks also chose the lags, expect a little more error "
            "on a new log.",
        )
        for output, name in enumerate(self.outputs):
            figure = plots.plot_free_runs(self.diagnosis, output, self.labels[output])
            self.page.figure(figure, f"{name}, measured and simulated")
        self.page.section("Error by horizon", "From many starting points in the same blocks.")
        errors, labels = self.diagnosis._error_by_horizon(), self.labels[: len(self.outputs)]
        figure = plots.plot_horizons(errors, self.evidence.scale, labels)
        self.page.figure(figure, "Error against the number of steps ahead")

    def residuals(self) -> None:
        self.page.section(
            "Residual tests",
            "Correlations of the held-out one-step errors. Pure noise stays inside the band at "
            "every lag, 99 times in 100. Inputs that were dropped are drawn only if they fail.",
        )
        for name in self.outputs:
            tests = [
                (_label(test.against or "its own past"), test)
                for test in self.diagnosis._correlations
                if test.output == name
                and not (test.passed and test.against in self.facts["dropped"])
            ]
            figure = plots.plot_correlations(tests, _label(name))
            self.page.figure(figure, f"Residual correlations of {name}")

    def responses(self) -> None:
        self.page.section(
            "Step responses and gain across operating points",
            "The model's answer, per unit, to a step from each of several levels, with the other "
            "inputs at their medians. Gain is a response's last value: the steady-state gain, if "
            "it has settled. Dashes and hollow marks lie outside the data, and are guesses.",
        )
        tested = [(self.labels[c], self.diagnosis._step_tests(c)) for c in self.drivers]
        if not (steps := [(label, tests) for label, tests in tested if tests]):
            self.page.text("No input moves enough for a step to be drawn.")
            return
        for output, name in enumerate(self.outputs):
            figure = plots.plot_steps(steps, output, self.labels[output])
            self.page.figure(figure, f"Step responses and gains of {name}")

    def coverage(self) -> None:
        self.page.section(
            "Data coverage",
            "Darker cells hold more rows. Where there are none, the model extrapolates.",
        )
        rows = self.evidence.tape[self.evidence.times(0, 100_000)]
        drivers = [(self.labels[c], rows[:, c]) for c in self.drivers]
        for output, name in enumerate(self.outputs if drivers else []):
            figure = plots.plot_coverage(drivers, rows[:, output], self.labels[output])
            self.page.figure(figure, f"Logged rows of {name} against each input")
        excited = {
            entry.input: "poor" if entry.problem else f"enough: {entry.moves:,} moves"
            for entry in self.diagnosis._excitation
        }
        table = []
        for name, values in zip(self.names, self.evidence.tape.T, strict=True):
            known = values[np.isfinite(values)]
            span = f"{known.min():.5g} to {known.max():.5g}" if len(known) else ""
            table.append([name, span, f"{len(values) - len(known):,}", excited.get(name, "")])
        self.page.table(["Signal", "Range", "Missing rows", "Excitation"], table)

    def omissions(self, notes: Sequence[str]) -> None:
        unused = max(self.facts["rows"] - self.facts["samples"] * self.facts["period"], 0)
        self.page.section(
            "What was dropped, and why",
            f"{unused:,} row(s) gave no sample: they lack a reading, or their lags would reach "
            "across a gap or the start of a record.",
        )
        dropped = [f"{name} is not used: {why}." for name, why in self.facts["dropped"].items()]
        self.page.items([*(dropped or ["Every input is used."]), *notes])


def _label(name: str) -> str:
    """A name that fits on an axis, without the control characters that SVG forbids."""
    return textwrap.fill("".join(c if c.isprintable() else " " for c in name), 32, max_lines=2)


def _listed(values: Any, joint: str = ", ") -> str:
    return "automatic" if values is None else joint.join(map(str, np.unique(values)))
