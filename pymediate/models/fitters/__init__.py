"""Regressions that statsmodels lacks, built on its base classes."""
