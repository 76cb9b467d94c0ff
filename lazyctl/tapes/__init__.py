"""Logs as arrays, and the lags that cut regressors from them."""
