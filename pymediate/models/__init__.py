"""Adapters, which turn fitted models into plain arrays. Only this layer knows model types."""
