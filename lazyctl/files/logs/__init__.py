"""Plant logs, as people save them.

The stages: sources (bytes to text), layout and table (text to cells), clock and signals (cells
to timed readings), sampling and resampling (readings to rows), experiments (files to one log).
"""

from lazyctl.files.logs.log import Log
from lazyctl.files.logs.read import read_log

__all__ = ["Log", "read_log"]
