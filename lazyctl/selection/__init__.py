"""Choose a model's inputs, lags and settings from data."""
