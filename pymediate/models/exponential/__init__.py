"""Generalized linear models: OLS, WLS, GLM, Logit, Probit and Poisson fits."""
