"""Models of plants and series: lagged regressors over a local learner."""
