"""From a log to a validated plant model: `identify` and `diagnose`."""
