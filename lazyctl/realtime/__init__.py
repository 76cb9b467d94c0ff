"""Run a controller against a real plant, on the clock."""
