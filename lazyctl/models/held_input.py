"""The inverse of a model that runs as blocks, by a search over its free runs."""

import numpy as np

from lazyctl.models.block_form import BlockForm
from lazyctl.models.on_backbone import first_lag
from lazyctl.tapes.record import Record

_RELUCTANCE = 1e-6  # of inputs that do as well, the nearest to the last win


def held_input_for(form: BlockForm, target: np.ndarray, record: Record) -> np.ndarray:
    """The inputs that, held from the last row on, meet each target at its output's own delay."""
    from scipy.optimize import least_squares

    outputs, data = len(form.structure.y), form.statistics()
    inputs, delays = np.arange(len(form.structure.u)) + outputs, np.ones(outputs, int)
    for block in form.blocks():
        own = block.delays[block.drivers < len(inputs)]
        delays[block.outputs] = min(map(first_lag, own), default=1)
    past = record.tape[np.flatnonzero(record.starts).max(initial=0) :][-form.lead_in :]
    now, start = len(past) - 1, len(past) - (delays.min() == 0)
    others = np.setdiff1d(form.needed_columns, inputs)
    if now < 1 or not np.isfinite([*target, *past[-1, others]]).all():
        raise ValueError("target and the last 2 rows must be finite, with no gap")
    tape = np.vstack([past, np.repeat(past[-1:], delays.max(), axis=0)])
    scale, room = np.where(data["deviation"] > 0, data["deviation"], 1.0), form.room()[:, inputs]
    last = np.where(np.isnan(past[-2]), data["mean"], past[-2])[inputs].clip(*room)

    def misses(step: np.ndarray) -> np.ndarray:
        tape[now:, inputs] = last + step * scale[inputs]
        form.simulate(tape, start)
        reached = tape[now + delays, range(outputs)]
        return np.r_[(reached - target) / scale[:outputs], _RELUCTANCE * step]

    bounds = (room - last) / scale[inputs]
    step = least_squares(
        misses, np.zeros(len(inputs)), bounds=bounds, method="dogbox", gtol=1e-15
    ).x
    return last + step * scale[inputs]
