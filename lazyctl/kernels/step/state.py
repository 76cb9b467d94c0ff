"""The state of the loop around every control law. docs/method.md draws its modes."""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector, carried
from lazyctl.kernels.estimation.kalman import Filter
from lazyctl.kernels.estimation.sensors import Sensors
from lazyctl.kernels.prediction.dynamics import Tape, advance, begin
from lazyctl.kernels.step.probe import Probe

# Status flags
SATURATED, OUTSIDE_DATA, POORLY_EXCITED, SENSOR_FAULT, PLANT_CHANGED = 1, 2, 4, 8, 16
FELL_BACK, PROBING, MANUAL, BAD_SETPOINT, LAW_FAILED = 32, 64, 128, 256, 512
OUTPUT_LIMIT, WORK_CAPPED, FALLBACK_FAILED = 1024, 2048, 4096
OSCILLATING, OFF_TARGET = 8192, 16384

# The model's stage: it does not yet show the plant, it does, or the law cannot use it
UNTRAINED, COMMISSIONED, REFUSED = range(3)
# The loop's mode, which says who chooses the input
BY_LAW, BY_PROBE, BY_FALLBACK, BY_HAND, HOLDING, RETRYING = range(6)
# An output's condition
SOUND, AWAITED, COASTING, LOST, UNREAD = range(5)
# An input's condition
FREE, DWELLING, HELD = range(3)


class Watch(Struct):
    """The loop's judgement of its own results. The vectors have an entry per output."""

    patience: int  # the steps in which the loop should settle
    errors: Vector = carried()  # of the readings, averaged over half a beat
    off: Vector = carried()  # steps off target
    turn: Vector = carried()  # the error at its last turning point
    peak: Vector = carried()  # the farthest that it has swung since
    earlier: Matrix = carried()  # (2, output): the sizes of the last two swings
    corrected: Vector = carried()  # what readings added to the estimate in this swing
    swings: Vector = carried()  # swings in a row that did not die away
    lull: Vector = carried()  # steps since the last of them
    astray: Vector = carried()  # those of them with an error
    fleeing: Vector = carried()  # steps beyond a limit, and moving away
    detuning: float = carried(1.0)
    recovery: float = carried(0.0)  # the settling times in which it fades
    handed_over: int = carried(0)  # steps that the fallback still has
    stuck: int = carried(0)  # steps in a latch, or in the retry that follows it
    retries: int = carried(0)


class Race(Struct):
    """The learned model against the commissioned one."""

    lead: float = carried(0.0)  # the evidence that the learned one predicts better
    winner: int = carried(0)  # 0 while the commissioned one is in use, else 1
    restored: int = carried(-1)  # the samples put back so far while it is dropped, else -1
    changed: int = carried(0)  # steps for which to go on reporting a changed plant
    reported: float = carried(0.0)  # the change of gain at the last report
    clean: int = carried(0)  # steps in a row that a sample could be made of
    span: int  # the steps that one reaches back; 0 if the model stores none
    period: int  # the steps that one averages
    noisiness: Vector  # per regressor: the variance of its noise
    measured: Vector = carried()  # the block's states and outputs, from the readings alone
    sums: Vector = carried()  # of the regressors and targets of the coming sample


class Loop(Struct):
    tape: Tape = carried()
    filters: tuple[Filter, ...] = carried()  # the commissioned model's blocks, then the learned's
    sensors: Sensors = carried()
    probe: Probe = carried()
    watch: Watch = carried()
    race: Race = carried()
    horizon: int
    delay: int  # the first step that an input reaches
    beat: float  # the samples in a step at the plant's own pace
    signs: Matrix  # (output, input): of the commissioned gains
    mean: Vector  # per signal of the data: y, then u, then d
    deviation: Vector
    low: Vector = carried()
    high: Vector = carried()
    # Settings
    u_min: Vector
    u_max: Vector
    du_max: Vector
    u_span: Vector  # as at set-up: moving a limit does not retune the loop
    u_safe: Vector  # NaN: hold
    u_active: Vector
    u_levels: Matrix  # (input, level), rising and padded with NaN; all NaN if it is continuous
    min_dwell: Vector
    y_min: Vector
    y_max: Vector
    y_weights: Vector
    y_active: Vector
    y_critical: Vector
    y_scale: Vector = carried()
    fixed_scale: bool = False
    detune: float = 1.0
    tracks: bool = True  # the law aims at the set-point
    learn: bool = True
    manual: bool = False
    has_fallback: bool = False
    reports_cap: bool = False  # the user set the budget of fits; the default one is routine
    ride_through: int = 0
    # This step's arguments
    y: Vector = carried()
    applied: Vector
    setpoints: Matrix  # row h is the target for step h + 1
    disturbances: Matrix  # row h holds at step h
    # The state machine
    stage: int = carried(UNTRAINED)
    mode: int = carried(HOLDING)
    y_conditions: Indices = carried()
    u_conditions: Indices = carried()
    missing: Indices = carried()  # per output: steps in a row without a sound reading
    dwelt: Indices = carried()  # per input: steps since it last moved
    flags: int = carried(0)
    # The recent past
    steps: int = carried(0)  # since a reset
    steady: int = carried(0)  # since a set-point last moved
    u: Vector = carried()  # the input returned
    u_last: Vector = carried()  # the one that acted until this step
    u_rest: Vector = carried()  # the input when the plant was last seen to rest
    recent: Matrix = carried()  # (3, output): readings, newest first
    errors: Vector = carried()  # the last readings, less what the model in use predicted
    last_setpoint: Vector = carried()
    setpoint_range: Matrix = carried()  # (low and high, output)
    setpoint_changes: int = carried(0)
    commits: int = 0  # steps that have counted
    # Scratch
    excess: Vector  # per output
    gains: Matrix  # (output, input)


@kernel
def blocks(loop: Loop) -> int:
    return len(loop.filters) // 2


@kernel
def in_use(loop: Loop, block: int) -> Filter:
    return loop.filters[loop.race.winner * blocks(loop) + block]


@kernel
def caution(loop: Loop) -> float:
    return loop.detune * loop.watch.detuning


@kernel
def controlled(loop: Loop, output: int) -> bool:
    return loop.y_conditions[output] < LOST


@kernel
def roll(loop: Loop, last: int) -> None:
    """Predict the readings under the plan on the tape, with the model in use."""
    for b in range(blocks(loop)):
        begin(in_use(loop, b).block)
        advance(in_use(loop, b).block, loop.tape, 1, last)
