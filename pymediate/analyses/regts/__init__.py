"""Bayesian regularized two-stage mediation, for many exposures."""

from pymediate.analyses.regts.call import mediate_regts

__all__ = ["mediate_regts"]
