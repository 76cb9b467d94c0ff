"""Estimate and compare the errors of candidates, over any scoring function."""
