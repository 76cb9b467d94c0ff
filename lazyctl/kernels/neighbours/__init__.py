"""The memory of samples, and the search for the nearest."""
