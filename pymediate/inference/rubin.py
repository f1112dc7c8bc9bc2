"""Rubin's (1987) rules for multiple imputation, applied to draws so that they keep their skew."""

import numpy as np

from pymediate.arrays import Array
from pymediate.inference.intervals import student_scales

# Student's distribution is normal from here on.
_MOST_DF = 1e6


def rubin_draws(draws: Array, estimates: Array, variances: Array) -> tuple[Array, Array]:
    """Return draws[draw, ...] about the mean estimate, and its standard error.

    Each imputation gives draws[imputation, draw, ...], an estimate and that estimate's variance.
    Its draws' departures from its estimate get a normal error with 1 + 1 / m times the covariance
    between the m estimates, and their sum is scaled to Rubin's degrees of freedom.
    """
    count, center = len(draws), estimates.mean(axis=0)
    errors = (draws - estimates[:, None]).reshape(-1, *center.shape)
    within = variances.mean(axis=0)
    if count == 1:
        return draws[0], np.sqrt(within)
    apart = (estimates - center).reshape(count, -1) * np.sqrt((1 + 1 / count) / (count - 1))
    root = np.linalg.qr(np.where(np.isfinite(apart), apart, 0), mode="r")
    rng = np.random.default_rng(0)
    normals = rng.standard_normal((len(errors), len(root)))
    errors += (normals @ root).reshape(errors.shape)
    between = np.sum(apart**2, axis=0).reshape(center.shape)
    share = np.divide(between, within + between, out=np.zeros_like(between), where=between > 0)
    df = (count - 1) / np.maximum(share**2, (count - 1) / _MOST_DF)
    # Shuffled, since draws on few clusters already went through the same scales.
    errors *= rng.permutation(student_scales(len(errors), df))
    return center + errors, np.sqrt(within + between)
