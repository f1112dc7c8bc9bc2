"""Effects and bounds that a design or an instrument identifies, from plain arrays."""
