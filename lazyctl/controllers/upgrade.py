"""Convert the state of a controller that an earlier release saved."""

import numpy as np

from lazyctl.storage.archive import State
from lazyctl.tapes.structure import expand_lags


def from_version_1(state: State) -> State:
    """What it had learned counts as commissioned. Its running state is rebuilt."""
    loop, estimator, probe = (state["parts"][part] for part in ("loop", "estimator", "probe"))
    options, channels = state["model"]["options"], state["model"]["channels"]
    # Its estimate held each output's lags, then those of each input's load.
    y_lags = expand_lags(options["y_lags"], None, channels["y"], "y")
    u_lags = expand_lags(options["u_lags"], options["delay"], channels["u"], "u")
    sizes = [max(lags, default=1) for lags in y_lags]
    sizes += [lags[-1] - lags[0] + 1 if lags else 1 for lags in u_lags]
    newest_loads = np.cumsum(sizes)[len(y_lags) - 1 : -1]
    stage = "refused" if loop["unsuited"] else "commissioned" if loop["ready"] else "untrained"
    progress = {
        "stage": stage,
        "waited": state["waited"],
        "gentle": None,
        "probe": probe,
        "u": loop["u"],
        "loads": estimator["means"][-1, newest_loads],
    }
    return state | {"commissioned": state["model"], "progress": progress}
