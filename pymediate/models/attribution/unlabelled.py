"""Mixtures that ignore which class a component is: a source of starts, and a rival explanation."""

import numpy as np
from scipy import special
from scipy.cluster import hierarchy

from pymediate.arrays import Array
from pymediate.models.attribution.classes import N_CELLS
from pymediate.models.attribution.mixture import Likelihood
from pymediate.models.attribution.risks import Risks, log_likelihood
from pymediate.models.attribution.rows import Rows

_QUANTILES = 200
_EM_STEPS = 40
_MATCHING_TRIES, _MATCHING_STEPS = 500, 8
_MOST_ERROR_COMPONENTS = 4


def matched_memberships(rows: Rows, likelihood: Likelihood, count: int) -> list[list[Array]]:
    """Return the `count` best ways to label clusters of the secondary outcome by their sizes.

    Each cell and outcome is clustered alone. A class has one share in all four cells, which is
    what names the clusters when the exposures move them about.
    """
    residuals, groups = rows.regress()[1], likelihood.groups
    keys = 2 * rows.cell + rows.outcome
    classes = {int(keys[group.rows[0]]): group.classes for group in groups}
    clusters, sizes = {}, {}
    for key, members in classes.items():
        values, counts = residuals[keys == key], rows.counts[keys == key]
        clusters[key] = _fit_normals(values, counts, len(members), likelihood.spread)
        sizes[key] = clusters[key][0] * counts.sum()
    n_classes = likelihood.layout.index.shape[1]
    shares = np.random.default_rng(0).dirichlet(np.ones(n_classes), _MATCHING_TRIES)
    for _ in range(_MATCHING_STEPS):
        # The largest cluster goes to the largest class, and so on down.
        chosen = {
            key: sizes[key].argsort()[shares[:, members].argsort().argsort()]
            for key, members in classes.items()
        }
        shares = np.zeros_like(shares)
        for key, members in classes.items():
            shares[:, members] += sizes[key][chosen[key]] / likelihood.total
    entropies = special.entr(shares).sum(axis=1).round(9)
    found: list[list[Array]] = []
    for best in np.unique(entropies, return_index=True)[1][:count]:
        found.append([])
        for group in groups:
            key = int(keys[group.rows[0]])
            logs = _log_joint(residuals[group.rows], clusters[key][:, chosen[key][best]])
            found[-1].append(special.softmax(logs, axis=0))
    return found


def classless_bic(rows: Rows, risks: Risks, spread: float) -> float:
    """Return the BIC of a model in which the secondary outcome knows nothing about the classes.

    It is a regression on the cell, outcome and covariates whose errors can have any shape, since
    normal components would otherwise take skewness or heavy tails for classes.
    """
    residuals, cost = rows.regress(by_outcome=True)[1], np.log(rows.counts.sum())
    binary = log_likelihood(risks.at(rows.x, False), rows.tally(rows.counts))
    n_coefficients = N_CELLS * len(rows.x) + 2 * N_CELLS + len(rows.x) - 1
    # Quantiles miss a lone outlier, so one row's worth of weight goes to a very wide component.
    outliers, criteria = np.array([1 / rows.counts.sum(), 0, spread + (residuals**2).max()]), []
    for size in range(1, _MOST_ERROR_COMPONENTS + 1):
        normals = _fit_normals(residuals, rows.counts, size, spread)
        normals[0] *= 1 - outliers[0]
        logs = _log_joint(residuals, np.column_stack([normals, outliers]))
        value = binary + rows.counts @ special.logsumexp(logs, axis=0)
        criteria.append(cost * (n_coefficients + 3 * size - 2) - 2 * value)
    return float(min(criteria))


def _fit_normals(values: Array, counts: Array, size: int, spread: float) -> Array:
    """Return weights, means and variances[3, component], by EM on quantiles from Ward's tree."""
    order, total = np.argsort(values, kind="stable"), counts.sum()
    ranks = (np.arange(_QUANTILES) + 0.5) * total / _QUANTILES
    points = values[order][np.searchsorted(np.cumsum(counts[order]), ranks)].round(7)
    labels = hierarchy.fcluster(hierarchy.ward(points[:, None]), size, "maxclust")
    membership = (labels == np.arange(1, size + 1)[:, None]) + 1e-9
    for _ in range(_EM_STEPS):
        mass = membership.sum(axis=1) + 1e-300
        means = membership @ points / mass
        squares = (membership * (points - means[:, None]) ** 2).sum(axis=1)
        normals = np.stack([mass / mass.sum(), means, (squares + 0.02 * spread) / (mass + 0.02)])
        membership = special.softmax(_log_joint(points, normals), axis=0)
    return normals


def _log_joint(values: Array, normals: Array) -> Array:
    weights, means, variances = normals[..., None]
    return np.log(weights) - (np.log(2 * np.pi * variances) + (values - means) ** 2 / variances) / 2
