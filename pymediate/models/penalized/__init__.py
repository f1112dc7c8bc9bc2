"""Elastic nets of many responses on the same predictors, and their debiased coefficients."""
