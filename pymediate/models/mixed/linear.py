"""statsmodels' MixedLM, with random intercepts and slopes for one grouping factor."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pymediate.arrays import Array
from pymediate.design.aliasing import independent_columns
from pymediate.design.random_terms import add_random_columns
from pymediate.errors import ModelError
from pymediate.models.base import Model, Use
from pymediate.models.covariance import check_enough_rows
from pymediate.models.exponential.families import Gaussian
from pymediate.models.links import Identity
from pymediate.models.mixed import search
from pymediate.models.mixed.model import Grouping, MixedFit, MixedModel
from pymediate.models.mixed.reml import LinearMixedRefitter
from pymediate.sampling import Sample


class LinearMixedFit(MixedFit):
    """The `Fit` of a MixedLM.

    Attributes
    ----------
    relative_covariance, is_free
        The random coefficients' covariance over the residual variance, and its free entries.
    """

    def __init__(self, fit: Any, role: str) -> None:
        super().__init__(fit, role)
        model = fit.model
        self.is_free = self._read_pattern()
        self.relative_covariance = block_diag(np.asarray(fit.cov_re), np.diag(fit.vcomp))
        self.relative_covariance /= fit.scale
        names, matrix = self._read_random_design()
        self.grouping = Grouping.read(self._group_name(names, matrix), np.asarray(model.groups))
        self.formula, self.random_columns = add_random_columns(self.formula, names, matrix)

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        return LinearMixedModel(self, rows, sample, use)

    def _read_pattern(self) -> Array:
        fit, size = self.fit, self.fit.model.k_re
        free = getattr(fit, "freepat", None)
        pattern = np.ones((size, size)) if free is None else np.asarray(free.cov_re)
        is_diagonal = np.array_equal(pattern != 0, np.eye(size)) and np.allclose(
            np.tril(fit.cov_re, -1), 0
        )
        is_penalized = any(getattr(fit.model, x, None) is not None for x in ("cov_pen", "fe_pen"))
        holds_others = free is not None and not (np.all(free.fe_params) and np.all(free.vcomp))
        if is_penalized or holds_others or not (pattern.all() or is_diagonal):
            raise ModelError(
                f"{self.role} has a penalty, or holds parameters fixed other than all the "
                "correlations of its random terms at zero. Fit it without those."
            )
        return block_diag(pattern, np.eye(fit.model.k_vc)) != 0

    def _read_random_design(self) -> tuple[list[str], Array]:
        model = self.fit.model
        names = list(model.data.exog_re_names or [])[: model.k_re]
        columns = list(np.asarray(model.exog_re, dtype=float).T) if model.k_re else []
        components = model.exog_vc
        for name, labels, blocks in zip(
            components.names, components.colnames, components.mats, strict=True
        ):
            if any(list(own) != [labels[0][0]] for own in labels):
                raise ModelError(
                    f"The variance component {name!r} of {self.role} has several columns, as "
                    "nested or crossed groups do. As in R, a model can have one grouping factor. "
                    'Give each component one numeric column, as in {"t": "0 + t"}.'
                )
            column = np.empty(len(model.endog))
            for group, block in zip(model.group_labels, blocks, strict=True):
                column[model.row_indices[group]] = block @ np.ones(1)
            names.append(labels[0][0])
            columns.append(column)
        return names, np.column_stack(columns)

    def _group_name(self, names: list[str], matrix: Array) -> str:
        """statsmodels names the intercept after the grouping column, if it was given by name."""
        if (matrix[:, 0] == 1).all() and names[0] not in ("Group", "Intercept"):
            return names[0]
        frame, groups = self.formula.frame, np.asarray(self.fit.model.groups).tolist()
        for name in sorted(frame.names, key=str):
            column = frame.values(name, self.formula.rows)
            if list(map(str, column[:8])) == list(map(str, groups[:8])) and (
                list(map(str, column)) == list(map(str, groups))
            ):
                return name
        return "Group"


class LinearMixedModel(MixedModel):
    """A MixedLM on the rows of an analysis, at the maximum of its (restricted) likelihood.

    statsmodels' optimizers often stop short of it, so the search is always finished here.
    """

    def __init__(self, fit: LinearMixedFit, rows: Array, sample: Sample, use: Use) -> None:
        self.design, self.grouping = fit.formula.design.take(rows), fit.grouping.take(rows)
        self.random_columns, self.offset = fit.random_columns, np.zeros(len(rows))
        self.observed = np.asarray(fit.fit.model.endog, dtype=float)[rows]
        self.link, self.units = Identity(), f"mean of {fit.formula.response.label}"
        self.law = Gaussian().law(self.link, self.observed)
        self.is_reml = bool(fit.fit.reml)
        refitter = self._summarize(fit, sample, use)
        totals = refitter.totals(np.ones((1, len(self.grouping.labels))))
        given = refitter.start
        refitter = replace(refitter, start=search.off_the_boundary(given, refitter.free))
        theta = refitter.solve(totals, search.FIT_TOLERANCE)
        best = refitter.evaluate(theta, totals)
        shortfall = (refitter.evaluate(given[None], totals).deviance - best.deviance).item()
        if not shortfall > -search.CONVERGED:
            raise ModelError(
                f"{fit.role} did not converge: its likelihood has no clear maximum. Use fewer "
                "random terms, center their columns, and check that its response varies within "
                "groups."
            )
        if shortfall > search.CONVERGED and not fit.loses_rows(rows):
            self.notes = (search.stopped_short(fit.role, shortfall),)
        self._refitter = replace(refitter, start=search.off_the_boundary(theta[0], refitter.free))
        self.params, variance = refitter.params(best)[0], best.variance.item()
        self.weights = np.full(len(rows), 1 / variance)
        spread = best.root[0] * variance**0.5 / refitter.z_scale[:, None]
        self.relative_covariance = spread @ spread.T / variance
        roots = self.conditional_roots = self._conditional_roots(spread)
        matrix, departures = self.design.matrix, self.departures(np.arange(len(rows)))
        own = sum(matrix[:, column] * self.params[at] for column, at in departures)
        self.scores = (self.observed - matrix @ self.params[: matrix.shape[1]] - own) / variance
        z = matrix[:, self.random_columns]
        absorbed = np.sum(self.grouping.products(z, z) * (roots @ roots.swapaxes(1, 2))) / variance
        df = max(totals.df.item() - absorbed, 1)
        self._set_root(refitter.basis, [(2 / df) ** 0.5] * use.is_mediator)

    def refitter(self, *, with_roots: bool = False) -> LinearMixedRefitter:
        """Return the model in the form that the bootstrap uses; see `MixedModel`."""
        return replace(self._refitter, with_roots=with_roots)

    def _summarize(self, fit: LinearMixedFit, sample: Sample, use: Use) -> LinearMixedRefitter:
        matrix, grouping = self.design.matrix, self.grouping
        columns, root = independent_columns(self.design, np.arange(len(fit.formula.order)))
        check_enough_rows(fit.role, len(columns), sample)
        z = matrix[:, self.random_columns]
        z_scale = np.sqrt(np.mean(z**2, axis=0))
        if sample.size <= z.shape[1] * len(grouping.labels) or not z_scale.all():
            raise ModelError(
                f"{fit.role} has as many random coefficients as rows, or a random term that is "
                "always zero, so its variances are not identified. Use fewer random terms."
            )
        z = z / z_scale
        basis = np.zeros((matrix.shape[1], len(columns)))
        basis[columns] = np.linalg.inv(root)
        x = matrix @ basis
        origin = basis @ (self.observed @ x)
        x = np.column_stack([x, self.observed - matrix @ origin])
        free = np.nonzero(np.tril(fit.is_free))
        scaled = np.nan_to_num(fit.relative_covariance) * np.outer(z_scale, z_scale)
        return LinearMixedRefitter(
            grouping.products(z, z),
            grouping.products(z, x),
            grouping.products(x, x),
            np.bincount(grouping.codes),
            grouping.first_rows,
            free,
            search.free_entries(scaled, free),
            self.is_reml,
            origin,
            basis,
            z_scale,
            use.is_mediator,
        )
