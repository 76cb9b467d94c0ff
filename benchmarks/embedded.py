"""Measure the exported C: beside Python, on an emulated Cortex-M, and against the clock.

python benchmarks/embedded.py [agreement] [board] [speed]
"""

import argparse
import copy
import subprocess
import tempfile
import time

import numpy as np

import lazyctl
import survey
from closed_loop import ready_controller, scores
from compiled_c import Compiled, build_program
from example_code import load_example
from scenarios import SETS
from survey_plants import drawn_unit, loops
from survey_runs import U_SPAN, closed_run, costs, run_script

CAP = 100
PLANTS = {scenario.name: scenario for scenario in SETS["process"]}
BUILDS = {"-O2": ["-O2"], "-O2 -march=native": ["-O2", "-march=native", "-ffp-contract=fast"]}


def surveyed(loop, **options):
    model = survey.identified(*survey.log(loop))
    controller = lazyctl.OptimalController(model, u_min=0, u_max=U_SPAN, **options)
    controller.reset(u=U_SPAN / 2)
    return controller


def survey_cost(loop, step):
    return costs(run_script(loop), *closed_run(loop, step))[0]


def given(name, seed=0):
    return ready_controller(PLANTS[name], seed, "given", "OptimalController", {})


def kind_of(controller):
    blocks = controller.model.describe().blocks
    regressors = max(len(block.picks) * bool(block.learner) for block in blocks)
    base = "backbone" if len(blocks[0].readouts) else "lags"
    return f"{base}, {regressors} regressors" if regressors else base


def compare(loop, **options):
    python = surveyed(loop, **options)
    c, gaps = Compiled(python, ["-O1"]), []
    fresh, ours = c.state.copy(), survey_cost(loop, c.step)
    c.state = fresh

    def both(y, setpoint):
        u = python.step(y, setpoint)
        if len(gaps) < 100:
            gaps.append(np.abs(c.step(y, setpoint) - u).max() / U_SPAN)
        return u

    ratio = ours / survey_cost(loop, both)
    print(f"| {loop.name} | {kind_of(python)} | {ratio:.4f} | {max(gaps):.0e} |", flush=True)


def agreement():
    print("| Plant | Model | Cost, C over Python | Largest gap in 100 inputs |\n|---|---|--:|--:|")
    for loop in loops()[:10]:
        compare(loop)
    compare(drawn_unit(10, 4), y_rank=[1, 1, 2, 3], y_weights=[1, 1, 1, 0], u_cost=[0, 0, 0.5, 1])


def on_board(name, controller, cost_of, core="M7"):
    """The board is given more memory than the goal, so that a miss shows its size."""
    board = load_example("microcontroller").Board
    with (
        tempfile.TemporaryDirectory() as folder,
        board(controller, folder, core, 1024, 1024, max_samples=CAP) as target,
    ):
        ratio = cost_of(target) / cost_of(copy.deepcopy(controller))
    counts = [np.mean(target.instructions) / 1e3, max(target.instructions) / 1e3]
    cells = [f"{x:,.0f}" for x in (target.ram / 1024, target.flash / 1024, *counts, target.stack)]
    print(
        f"| {name} | {kind_of(controller)} | {core} | {ratio:.3f} | {' | '.join(cells)} |",
        flush=True,
    )


def board():
    print("| Plant | Model | Core | Cost | RAM | Flash | Mean | Worst | Stack |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    for number, loop in enumerate(loops()[:10]):

        def cost_of(controller, loop=loop):
            controller.reset(u=U_SPAN / 2)
            return survey_cost(loop, controller.step)

        controller = surveyed(loop)
        for core in ("M7", "M4")[: 1 + (number == 0)]:
            on_board(loop.name, controller, cost_of, core)
    for name in ("heater_worn", "ph", "reactor"):
        on_board(name, given(name), lambda made, env=PLANTS[name].env: scores(env(), made, 0).cost)


def speed(rounds=5):
    """Python closes the loop, and each build of the C is then timed on the same readings."""
    python, rows, own = given("reactor"), [], []
    python.warm_up()

    class Timed:
        def reset(self, u):
            python.reset(u=u)
            self.start = copy.deepcopy(python)

        def step(self, y, setpoint):
            rows.append([*y, *np.ravel(setpoint), 0, 0])
            return python.step(y, setpoint)

    scores(PLANTS["reactor"].env(), run := Timed(), 0)
    found = {name: [] for name in ("Python", *BUILDS)}
    with tempfile.TemporaryDirectory() as folder:
        programs = {n: build_program(run.start, folder, "serve.c", f) for n, f in BUILDS.items()}
        for _ in range(rounds):
            python, own = copy.deepcopy(run.start), []
            for y, setpoint, *_ in rows:
                start = time.perf_counter()
                python.step(y, setpoint)
                own.append(time.perf_counter() - start)
            found["Python"].append(own)
            for name, program in programs.items():
                answers = subprocess.check_output(program, input=np.array(rows).tobytes())
                found[name].append(np.frombuffer(answers)[2::3])
    print("| Step | Mean (µs) | 99% (µs) |\n|---|--:|--:|")
    for name, times in found.items():
        steps = 1e6 * np.median(times, axis=0)
        print(f"| {name} | {steps.mean():.0f} | {np.percentile(steps, 99):.0f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, board, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for chosen in parser.parse_args().parts:
        parts[chosen]()
