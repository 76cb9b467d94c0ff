"""Control a plant that nobody has modelled, from its samples alone."""
