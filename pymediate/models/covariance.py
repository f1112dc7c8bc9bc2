"""Which covariance a fit asks for, and the corrections of R's sandwich package."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array, symmetric_root
from pymediate.errors import ModelError
from pymediate.sampling import Sample


@dataclass(frozen=True)
class Covariance:
    """A covariance, its name, and whether it lets rows be correlated.

    `kind` is "model", "HC0" to "HC3", "cluster", or "fitted" for the fit's own matrix.
    """

    kind: str
    name: str
    clusters: Array | None = None
    allows_dependence: bool = False
    is_at_least_model_based: bool = False


def residual_factor(kind: str, leverage: Array, sample: Sample, n_params: int) -> Array:
    """Return what each row's score is multiplied by. It is NaN at a leverage of one."""
    if kind in ("HC2", "HC3"):
        return np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan) ** (
            -0.5 if kind == "HC2" else -1
        )
    return np.full(
        len(leverage), np.sqrt(sample.size / (sample.size - n_params)) if kind == "HC1" else 1.0
    )


def join_roots(roots: Sequence[Array], terms: Sequence[Array]) -> Array:
    """Return a root for the parameters of several models, each of which keeps its own covariance.

    Their correlations are those of `terms`, each model's independent influences along the columns
    of its root. Terms beyond the last root are the influences of further parameters.
    """
    further = terms[len(roots) :]
    stacked = np.hstack([*map(_orthonormal, terms[: len(roots)]), *further])
    covariance, start = stacked.T @ stacked, 0
    for root in roots:
        # With few clusters the influences leave directions out, which are drawn independently.
        own = slice(start, start := start + root.shape[1])
        covariance[own, own] = np.eye(root.shape[1])
    shared = symmetric_root(covariance)
    return np.vstack([block_diag(*roots) @ shared[:start], shared[start:]])


def _orthonormal(terms: Array) -> Array:
    """Return the nearest columns that are uncorrelated and of unit size, as far as they span."""
    norms = np.linalg.norm(terms, axis=0)
    terms = terms / np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(terms.T @ terms)
    spanned = vectors[:, values > 1e-9]
    return terms @ (spanned / np.sqrt(values[values > 1e-9])) @ spanned.T


def check_finite(covariance: Array, role: str) -> Array:
    """Return a fit's own covariance matrix, if it can be used."""
    if not np.isfinite(covariance).all():
        raise ModelError(
            f"The covariance matrix of {role} is not finite. "
            "Fit it with another cov_type, or pass robust_se or cluster."
        )
    return covariance


def check_enough_rows(role: str, n_params: int, sample: Sample) -> None:
    """Raise if no row is left to estimate a model's error from."""
    if sample.size <= n_params:
        raise ModelError(
            f"{role} has {n_params} coefficients and only {sample.size} rows, which leaves "
            "nothing to estimate its error from. Use fewer terms."
        )


def read_covariance(fit: Any) -> Covariance:
    """Say which covariance the fit asks for.

    HC and cluster types are computed again, since outside least squares statsmodels gives HC0
    under every HC name, and other corrections than R's.
    """
    name, options = str(getattr(fit, "cov_type", "nonrobust")), getattr(fit, "cov_kwds", None) or {}
    is_rescaled = options.get("scaling_factor") is not None
    if name == "nonrobust":
        scale = getattr(fit.model, "scaletype", None)
        is_default = scale is None or str(scale).lower() == "x2"
        return Covariance("model", "model") if is_default else Covariance("fitted", "fixed scale")
    if name.upper() in ("HC0", "HC1", "HC2", "HC3"):
        return Covariance("fitted" if is_rescaled else name.upper(), name.upper())
    if name.lower() == "cluster":
        groups = np.squeeze(np.asarray(options["groups"]))
        if groups.ndim > 1:
            return Covariance("fitted", "two-way cluster", allows_dependence=True)
        is_standard = options.get("use_correction", True) and not is_rescaled
        return Covariance("cluster" if is_standard else "fitted", "cluster", groups, True)
    name = name.replace("_", " ")
    return Covariance("fitted", name, allows_dependence=name != "fixed scale")
