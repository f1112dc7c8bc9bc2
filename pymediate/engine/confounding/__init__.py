"""Counterfactual means when the errors of the two models have a given correlation."""
