"""The Bayesian mediation model with many exposures, and its Gibbs sampler.

Columns arrive centred and scaled, in the order covariates, exposures, mediators, outcome. The first
axis of the sampler's arrays is the chain. Data has that axis too, of length one when it is shared.
"""
