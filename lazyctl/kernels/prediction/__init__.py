"""A plant's model, rolled forward in time."""
