"""Effects beside causally prior mediators, with varying coefficients (Imai and Yamamoto 2013)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from pymediate.arrays import Array

EFFECT_NAMES = ("d1", "d0", "d_ave", "z1", "z0", "z_ave")


@dataclass(frozen=True)
class VaryingCoefficients:
    """The six effects, the half-width of each one's bounds per unit of sigma, and the total.

    The parameters are the coefficients on `baseline` of the outcome, the main mediator and each
    other mediator, and then those of the outcome model. Its last columns are the treatment, the
    mediators, and their products with the treatment.

    Attributes
    ----------
    baseline
        The intercept and the covariates, and last the treatment.
    weights, natural
        Each row's sampling weight, and whether its mediator was left alone.
    n_mediators
        The main mediator and the others.
    """

    baseline: Array
    mediator: Array
    weights: Array
    natural: Array
    n_mediators: int

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return len(self.baseline) * (6 + self.baseline.shape[1] / 5)

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        width, k, treated = self.baseline.shape[1], self.n_mediators, self.baseline[:, -1]
        counts = np.ones((1, len(treated))) if counts is None else counts
        everyone = counts * self.weights
        mass, in_arm = everyone * self.natural, np.column_stack([1 - treated, treated])
        on_baseline = params[:, : (k + 1) * width].reshape(len(params), k + 1, width)
        total, mediators = on_baseline[:, 0, -1:], on_baseline[:, 1:]
        average = mass @ self.baseline[:, :-1] / mass.sum(axis=1, keepdims=True)
        control = (mediators[..., :-1] * average[:, None]).sum(axis=2)
        shift, slopes, products = mediators[..., -1], params[:, -2 * k : -k], params[:, -k:]
        # What the treatment does through the other mediators counts as direct.
        others = (slopes + products)[:, 1:] * shift[:, 1:]
        z0 = params[:, -2 * k - 1] + (products * control).sum(axis=1) + others.sum(axis=1)
        direct = np.column_stack([z0, z0 + products[:, 0] * shift[:, 0]])
        squares = (self.mediator - mediators[:, 0] @ self.baseline.T) ** 2
        sizes = counts @ (in_arm * self.natural[:, None])
        n_over_df = sizes / np.where(sizes > width, sizes - width, np.nan)
        spread = np.sqrt((mass * squares) @ in_arm / (mass @ in_arm) * n_over_df)
        shares = everyone @ in_arm / everyone.sum(axis=1, keepdims=True)
        columns = []
        for by_arm in (total - direct[:, ::-1], direct, spread[:, ::-1], spread):
            columns += [by_arm[:, 1], by_arm[:, 0], (by_arm * shares).sum(axis=1)]
        return np.column_stack([*columns, total])


def sensitivity_bounds(
    estimate: Array, draws: Array, sigma: Array, level: float
) -> tuple[Array, Array]:
    """Return the bounds and their interval (Imbens and Manski 2004), as [effect, end, sigma]."""
    size, signs = len(EFFECT_NAMES), np.array([-1, 1])[:, None]
    steps = signs * sigma
    bounds = estimate[:size, None, None] + estimate[size : 2 * size, None, None] * steps
    covariance, at = np.cov(draws.T), np.arange(size)[:, None, None]
    variances = covariance[at, at] + steps * (
        2 * covariance[at, at + size] + steps * covariance[at + size, at + size]
    )
    errors = np.sqrt(np.maximum(variances, 0))
    gap = np.nan_to_num((bounds[:, 1] - bounds[:, 0]) / errors.max(axis=1)).clip(max=40).ravel()

    def excess(c: Any) -> Any:
        return special.ndtr(c + gap) - special.ndtr(-c) - level

    def slope(c: Any) -> Any:
        return (np.exp(-((c + gap) ** 2) / 2) + np.exp(-(c**2) / 2)) / np.sqrt(2 * np.pi)

    # From the one-sided value, which is never above the root.
    critical = optimize.newton(excess, np.full(gap.shape, special.ndtri(level)), slope)
    return bounds, bounds + signs * np.reshape(critical, (size, 1, -1)) * errors
