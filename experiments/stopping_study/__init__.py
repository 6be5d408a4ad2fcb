"""Whether a proved stop is sound, what the usual one suffers, and what tolerance costs."""
