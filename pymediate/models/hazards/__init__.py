"""Durations whose baseline hazard is left free: Cox and additive hazards."""
