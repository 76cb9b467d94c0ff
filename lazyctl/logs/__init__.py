"""Plant logs, as people save them.

The stages: sources (bytes to text), layout and table (text to cells), clock and signals (cells
to timed readings), sampling and resampling (readings to rows), experiments (files to one log).
"""
