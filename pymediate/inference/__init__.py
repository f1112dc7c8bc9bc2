"""Sampling uncertainty: draws, resamples and intervals. Nothing here knows a model type."""
