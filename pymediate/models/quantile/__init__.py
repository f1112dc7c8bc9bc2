"""Quantile regression: its solver, and the adapter for statsmodels' QuantReg."""
