"""From readings to the plant's state and its disturbances."""
