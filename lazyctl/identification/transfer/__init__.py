"""Fitting transfer functions to one output of a log."""
