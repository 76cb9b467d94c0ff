"""Control a plant that nobody has modelled, from its samples alone."""

from lazyctl.experiments.excitation import multisine, prbs, random_steps
from lazyctl.experiments.pid import PID
from lazyctl.experiments.plants import make_plant
from lazyctl.experiments.runner import record, run_loop
from lazyctl.experiments.tuning import tune_pid

__all__ = [
    "PID",
    "make_plant",
    "multisine",
    "prbs",
    "random_steps",
    "record",
    "run_loop",
    "tune_pid",
]
