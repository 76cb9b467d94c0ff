"""The stages of a control step, around any law."""
