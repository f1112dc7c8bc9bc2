"""Integration over several mediators, whose errors a Gaussian copula joins."""
