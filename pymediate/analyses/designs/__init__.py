"""The analyses of experiments that take a data frame in place of fitted models."""
