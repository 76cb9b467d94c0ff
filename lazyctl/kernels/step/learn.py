"""The last stage of a step: store what is new, in a new era if the plant has changed."""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.estimation.change import reopen, revise
from lazyctl.kernels.estimation.filter_bank import BLEND, drop_loads
from lazyctl.kernels.estimation.sensors import quantum, rarely_repeats
from lazyctl.kernels.linalg.algebra import fill
from lazyctl.kernels.neighbours.memory import store_sample
from lazyctl.kernels.neighbours.search import search
from lazyctl.kernels.neighbours.tree import read_sample, slot_at
from lazyctl.kernels.prediction.cache import close_step, model_at, wear_out
from lazyctl.kernels.prediction.gains import fit_globally
from lazyctl.kernels.prediction.regressors import gather
from lazyctl.kernels.regression.polynomials import evaluate
from lazyctl.kernels.regression.query import usable
from lazyctl.kernels.step.state import CHANGE_ALARM, Loop

SKIPPED = -2
SAME_PLACE = 0.1  # the scaled distance within which a sample tells nothing new


@kernel
def learn(loop: Loop) -> int:
    """Return the slot that the sample was stored in, or a negative number."""
    rollout, stored = loop.rollout, SKIPPED
    memory, x = rollout.cache.fitter.memory, rollout.regressors.x
    loop.revised = False
    if loop.alarm > CHANGE_ALARM:
        loop.alarm = 0.0
        if loop.learn and memory.seen >= loop.next_era:
            _begin_era(loop)
    gather(rollout.regressors, loop.history, len(loop.history) - 1)
    if loop.learn and loop.clean > rollout.now and usable(x) and not _stuck(loop):
        for j in range(len(x)):
            column = rollout.regressors.columns[j]
            if column >= len(loop.y) and loop.states[j] >= 0:
                x[j] += loop.estimator.means[BLEND, loop.estimator.heads[column]]
        stored = _admit(loop)
        if stored != SKIPPED:
            surprise = _compare(loop) if loop.ready else 1.0
            stored = store_sample(memory, x, loop.y, stored)
            wear_out(rollout.cache, x, min(max(surprise, 1.0), 25.0))
    close_step(rollout.cache)
    return stored


@kernel
def _begin_era(loop: Loop) -> None:
    rollout = loop.rollout
    memory, columns = rollout.cache.fitter.memory, rollout.regressors.columns
    memory.era += 1
    loop.next_era = memory.seen + 3 * memory.inputs
    fill(rollout.cache.vacancy, np.inf)
    drop_loads(loop.estimator)
    fit_globally(rollout.cache.gains, rollout.cache.fitter)
    reopen(loop.revision, memory, rollout.cache.gains, columns)


@kernel
def _stuck(loop: Loop) -> bool:
    """Whether a reading repeats against the model's word: the sensor may be freezing."""
    stuck = False
    for output in range(len(loop.y)):
        slack = 2 * quantum(loop.sensors, output, loop.y_scale[output])
        gap = abs(loop.estimator.predicted[output] - loop.y[output])
        suspect = gap > slack if loop.ready else rarely_repeats(loop.sensors, output)
        stuck |= loop.sensors.repeats[output] > 0 and suspect
    return stuck


@kernel
def _compare(loop: Loop) -> float:
    """The model's squared error on the sample, over its expected value. Revises older eras."""
    cache, x = loop.rollout.cache, loop.rollout.regressors.x
    slot, surprise = model_at(cache, x), 0.0
    fit_globally(cache.gains, cache.fitter)
    for output in range(len(loop.y)):
        error = loop.y[output] - evaluate(cache.models, slot, x, output, loop.gradient)
        expected = max(cache.models.variances[slot, output], loop.estimator.noise[output])
        surprise = max(surprise, error * error / expected)
        if revise(loop.revision, cache.fitter.memory, cache.gains, x, output, error, expected):
            fill(cache.vacancy, np.inf)
            loop.revised = True
    return surprise


@kernel
def _admit(loop: Loop) -> int:
    """-1 to add the sample, the slot of an outdated one to replace, or SKIPPED.

    Copies of a rest would flatten the slopes. Keeping just those that disagree would keep noise.
    """
    memory, regressors = loop.rollout.cache.fitter.memory, loop.rollout.regressors
    if memory.count < 2:
        return -1
    search(memory.tree, regressors.x, 1, memory.nearest)
    distance = memory.nearest.distances[0]
    distance = distance if memory.tree.manhattan else math.sqrt(distance)
    blur = 0.0
    for j in range(len(regressors.x)):
        if regressors.columns[j] < len(loop.y) and loop.ready:
            blur += loop.estimator.noise[regressors.columns[j]] * memory.tree.metric[j] ** 2
    if distance > max(SAME_PLACE, 2 * math.sqrt(blur)):
        return -1
    slot = slot_at(memory.tree, memory.nearest.places[0])
    read_sample(memory.tree, slot, memory.row)
    if memory.row[-1] != memory.era:
        return slot
    return -1 if not loop.ready and _departs(loop) else SKIPPED


@kernel
def _departs(loop: Loop) -> bool:
    """While the metric is young, a neighbour that is near by it may still differ."""
    memory, x = loop.rollout.cache.fitter.memory, loop.rollout.regressors.x
    departs = False
    for j in range(len(x)):
        departs |= x[j] != memory.row[j] and not memory.deviation[j]
    return departs
