"""Experiments on a simulated plant: test signals, logs, closed loops and a PID to compare with."""
