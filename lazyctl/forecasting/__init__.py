"""Many steps ahead, with intervals."""
