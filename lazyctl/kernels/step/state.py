"""The state of the loop around every control law, and the limits on what it returns."""

import math

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.estimation.change import Revision
from lazyctl.kernels.estimation.filter_bank import Estimator
from lazyctl.kernels.estimation.sensors import Sensors
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.prediction.rollout import Rollout
from lazyctl.kernels.step.probe import Probe

# Status flags
SATURATED, OUTSIDE_DATA, POORLY_EXCITED, SENSOR_FAULT, PLANT_CHANGED = 1, 2, 4, 8, 16
FELL_BACK, PROBING, MANUAL, BAD_SETPOINT, LAW_FAILED = 32, 64, 128, 256, 512
OUTPUT_LIMIT, WORK_CAPPED, FALLBACK_FAILED = 1024, 2048, 4096

# Who chooses a step's input
BY_LAW, BY_PROBE, BY_FALLBACK, BY_HAND = range(4)

CHANGE_ALARM = 20.0  # the evidence at which a new era begins
_STRIDE, _TOUCH = 0.2, 1e-6  # of the span


class Loop(Struct):
    rollout: Rollout
    estimator: Estimator
    sensors: Sensors
    probe: Probe
    revision: Revision
    states: Indices  # per regressor: the estimator's state that moves it, or -1
    newest: Indices  # per input, then per disturbance: the regressor of its newest lag, or -1
    first_lags: Indices  # per input
    delay: int  # the newest lag of any input
    # Settings
    u_min: Vector
    u_max: Vector
    du_max: Vector
    u_span: Vector  # as at set-up: moving a limit does not retune the loop
    u_safe: Vector  # NaN: hold
    y_min: Vector
    y_max: Vector
    y_scale: Vector
    fixed_scale: bool
    tracks: bool = True  # the law aims at the set-point
    learn: bool
    manual: bool = False
    reports_cap: bool = False  # the user set the budget of fits; the default one is routine
    ride_through: int
    horizon: int
    # This step's arguments
    y: Vector
    applied: Vector
    setpoints: Matrix  # row h is the target for step h + 1
    disturbances: Matrix  # row h holds at step h
    # What is carried from step to step
    ready: bool = False  # the memory supports control
    unsuited: bool = False  # the law cannot serve this plant
    age: int = 0  # steps since the estimator started
    blind: int = 0  # steps in a row with a faulty output
    clean: int = 0  # steps in a row with sound signals and a steady load
    steady: int = 0  # steps since the set-point last moved
    stalled: int = 0  # steps at the wrong bound; if negative, steps left of leaving it
    rescues: int = 0  # from there, since the error was last small
    retreating: bool = False  # to `u_rest`
    u_rest: Vector  # the input when the plant was last seen to rest
    history: Matrix  # a tape of what was measured and applied; its last row is now
    u: Vector  # the input returned
    plan: Matrix  # (step, input)
    last_setpoint: Vector
    setpoint_range: Matrix  # (low and high, output)
    setpoint_changes: int = 0
    last_x: Vector  # the estimator's previous regressors
    alarm: float = 0.0  # evidence that the plant has changed
    excused: int = 0  # steps for which errors are put down to a load that came at rest
    next_era: int = 0  # the samples to have seen before another era may begin
    changed: int = 0  # steps for which to go on reporting it
    misfit: float = 0.0  # the recent error in predicting moves, as a share of y_scale
    restlessness: float = 0.0  # grows while the input chatters at a steady set-point
    wariness: float = 0.0  # the price of a squared move, on top of a law's own
    flags: int = 0
    # Scratch
    revised: bool = False  # this step changed the older samples
    u_last: Vector  # the input that acted until now
    excess: Vector  # per output
    gradient: Vector


@kernel
def at_bound(loop: Loop, i: int, u: float) -> int:
    """1 at the upper bound, -1 at the lower, else 0."""
    touch = _TOUCH * loop.u_span[i]
    return 1 if u >= loop.u_max[i] - touch else -1 if u <= loop.u_min[i] + touch else 0


@kernel
def move_limits(loop: Loop, i: int, previous: float) -> tuple[float, float]:
    """The interval open to an input that follows `previous`. Bounds prevail over rate limits."""
    low, high, move = loop.u_min[i], loop.u_max[i], loop.du_max[i]
    return clip(previous - move, low, high), clip(previous + move, low, high)


@kernel
def first_limits(loop: Loop, i: int) -> tuple[float, float]:
    """The interval open to a law's next input. It leaves the data's range by small steps only."""
    low, high = move_limits(loop, i, loop.u_last[i])
    memory, j, u = loop.rollout.cache.fitter.memory, loop.newest[i], loop.u_last[i]
    if j < 0:
        return low, high
    stride, load = _STRIDE * loop.u_span[i], loop.rollout.load[i]
    lowest, highest = min(memory.low[j] - load, u), max(memory.high[j] - load, u)
    return clip(lowest - stride, low, high), clip(highest + stride, low, high)


@kernel
def limit_plan(loop: Loop, plan: Matrix) -> None:
    """Bring a plan within limits. An input that is not a number is held."""
    for i in range(plan.shape[1]):
        previous = loop.u_last[i]
        for step in range(len(plan)):
            low, high = move_limits(loop, i, previous) if step else first_limits(loop, i)
            if math.isnan(plan[step, i]):
                plan[step, i] = previous
                loop.flags |= LAW_FAILED
            previous = plan[step, i] = clip(plan[step, i], low, high)


@kernel
def conclude(loop: Loop, source: int) -> None:
    """Turn the plan's first row into the input, within every limit, and complete the status."""
    for i in range(len(loop.u)):
        wanted = loop.plan[0, i]
        if not abs(wanted) < 1e300:
            wanted, source = loop.u_last[i], BY_HAND
            loop.flags |= LAW_FAILED
        low, high = move_limits(loop, i, loop.u_last[i])
        loop.u[i] = clip(wanted, low, high)
        at_rate = abs(loop.u[i] - loop.u_last[i]) > loop.du_max[i] - _TOUCH * loop.u_span[i]
        if at_rate or at_bound(loop, i, loop.u[i]):
            loop.flags |= SATURATED
    if source != BY_LAW:
        for step in range(len(loop.plan)):
            for i in range(len(loop.u)):
                loop.plan[step, i] = loop.u[i]
    if loop.rollout.cache.capped and loop.reports_cap:
        loop.flags |= WORK_CAPPED
