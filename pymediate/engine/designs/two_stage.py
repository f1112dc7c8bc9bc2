"""Two-stage least squares for one instrumented mediator, by partialling out the other terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymediate.arrays import Array
from pymediate.models.base import Refitter
from pymediate.models.covariance import residual_factor
from pymediate.models.least_squares import LeastSquares
from pymediate.sampling import Sample


@dataclass(frozen=True)
class TwoStage:
    """The ACME and the ADE.

    The parameters are the coefficients of the mediator on `first`, and of the mediator and the
    outcome on `exogenous`.

    Attributes
    ----------
    first, exogenous
        The mediator's design, and the outcome's without the mediator, which the first spans.
    first_shift, exogenous_shift
        What the treatment changes in each row of the two.
    """

    first: LeastSquares
    exogenous: LeastSquares
    first_shift: Array
    exogenous_shift: Array
    mediator: Array
    outcome: Array
    sample: Sample

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""
        return len(self.outcome) * (8 + self.first.matrix.shape[1] / 2)

    @cached_property
    def params(self) -> Array:
        """The fitted parameters."""
        return np.concatenate([design.coefficients(y) for design, y in self._regressions.values()])

    def refitters(self) -> dict[str, Refitter]:
        """Return the three regressions in the form that the bootstrap uses."""
        return {role: design.refitter(y) for role, (design, y) in self._regressions.items()}

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        mass = self.sample.mass[None] if counts is None else counts * self.sample.weights
        first, mediator, outcome = self._split(params)
        _, slope = self._second_stage(params, mass)
        shares = mass / mass.sum(axis=1, keepdims=True)
        shift = (shares @ self.first_shift * first).sum(axis=1)
        direct = shares @ self.exogenous_shift * (outcome - slope[:, None] * mediator)
        return np.column_stack([slope * shift, direct.sum(axis=1)])

    def covariance(self, kind: str) -> Array:
        """Return the sandwich covariance of the two effects, from both stages' scores together."""
        sample, exogenous = self.sample, self.exogenous
        first, mediator, outcome = self._split(self.params)
        (moved,), (slope,) = self._second_stage(self.params[None], sample.mass[None])
        direct, shares = outcome - slope * mediator, sample.mass / sample.mass.sum()
        on_slope = sample.weights * moved / (sample.mass @ moved**2)
        # The structural residuals, which use the observed mediator and not its fitted values.
        errors = self.outcome - slope * self.mediator - exogenous.matrix @ direct
        errors *= self._factor(kind, exogenous.leverage + on_slope * moved, len(direct) + 1)
        shift, contrast = shares @ self.first_shift, shares @ self.exogenous_shift
        terms = np.column_stack(
            [
                slope * self.first.loadings(shift) * self._first_errors(kind)
                + (shift @ first) * on_slope * errors,
                (exogenous.loadings(contrast) - (contrast @ mediator) * on_slope) * errors,
            ]
        )
        # Where effects differ between rows, their average has a sampling error of its own.
        by_row = np.column_stack([slope * self.first_shift @ first, self.exogenous_shift @ direct])
        terms += (by_row - shares @ by_row) * (sample.weights / sample.mass.sum())[:, None]
        terms = sample.independent_terms(terms)
        return terms.T @ terms

    def strength(self, sample: Sample) -> float:
        """Return the effective first-stage F of Montiel Olea and Pflueger (2013).

        With one instrument it is the robust F statistic.
        """
        rows, mass = self.first.rows, sample.mass
        directions = np.linalg.svd((mass[:, None] * rows).T @ self.exogenous.rows)[0]
        instruments = rows @ directions[:, self.exogenous.rows.shape[1] :]
        scores = instruments * (sample.weights * self._first_errors("HC1"))[:, None]
        explained = np.square((mass * self.exogenous.residuals(self.mediator)) @ instruments)
        return float(explained.sum() / np.square(sample.independent_terms(scores)).sum())

    @property
    def _regressions(self) -> dict[str, tuple[LeastSquares, Array]]:
        return {
            "model_m": (self.first, self.mediator),
            "model_m without its instruments": (self.exogenous, self.mediator),
            "model_y": (self.exogenous, self.outcome),
        }

    def _split(self, params: Array) -> list[Array]:
        width = self.exogenous.matrix.shape[1]
        return np.split(params, [-2 * width, -width], axis=-1)

    def _second_stage(self, params: Array, mass: Array) -> tuple[Array, Array]:
        """Return what the instruments add to each row's mediator, and the mediator's slope."""
        first, mediator, outcome = self._split(params)
        moved = first @ self.first.matrix.T - mediator @ self.exogenous.matrix.T
        weighted, rest = mass * moved, self.outcome - outcome @ self.exogenous.matrix.T
        return moved, (weighted * rest).sum(axis=1) / (weighted * moved).sum(axis=1)

    def _first_errors(self, kind: str) -> Array:
        factor = self._factor(kind, self.first.leverage, self.first.matrix.shape[1])
        return self.first.residuals(self.mediator) * factor

    def _factor(self, kind: str, leverage: Array, width: int) -> Array:
        if kind == "cluster":
            return np.sqrt(np.array((self.sample.size - 1) / (self.sample.size - width)))
        # A row with a coefficient to itself has no residual to inflate.
        return np.nan_to_num(residual_factor(kind, leverage, self.sample, width))
