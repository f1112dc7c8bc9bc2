"""Counterfactual means at a batch of parameter vectors, and the effects that contrast them."""
