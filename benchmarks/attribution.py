"""Attribution with a secondary outcome, beside the EM algorithm as its paper gives it."""

from functools import cache, partial

import numpy as np
from scipy import special

import pymediate
from benchmarks.cases import Timing
from pymediate.inference.blocks import numerical_work
from pymediate.models.attribution.climb import climb
from pymediate.models.attribution.mixture import split
from pymediate.models.attribution.rows import Rows
from pymediate.models.attribution.search import Search
from vignettes.attribution import ASBESTOS, OUTCOMES, asbestos_rows, design_d1

RESAMPLES = 200


def textbook_em(x, w, cell, y, logits, means, variances, tolerance=1e-6):
    """Appendix B, with components shared between cells. Returns the log likelihood and shares.

    Each step is a weighted multinomial logit, by Newton's method from the last one, and a
    weighted least squares fit for each class.
    """
    is_possible, (n, p), k = OUTCOMES.T[cell] == y[:, None], x.shape, len(variances)
    logits, means, variances, last = logits - logits[0], means.copy(), variances.copy(), -np.inf
    squares = (x[:, :, None] * x[:, None, :]).reshape(n, -1)
    for _ in range(10_000):
        prior = special.softmax(x @ logits.T, axis=1)
        density = np.exp(-((w[:, None] - x @ means.T) ** 2) / (2 * variances))
        joint = is_possible * prior * density / np.sqrt(2 * np.pi * variances)
        total = joint.sum(axis=1, keepdims=True)
        value, posterior = np.log(total).sum(), joint / total
        if not value - last > tolerance:
            break
        last = value
        for g, weight in enumerate(posterior.T):
            means[g] = np.linalg.solve((weight @ squares).reshape(p, p), (weight * w) @ x)
            variances[g] = weight @ (w - x @ means[g]) ** 2 / weight.sum()
        if p == 1:
            logits = np.log(posterior.mean(axis=0))[:, None]
            continue
        for _ in range(25):
            rest = prior[:, 1:]
            spread = (rest[:, :, None] * (np.eye(k - 1) - rest[:, None, :])).reshape(n, -1)
            hessian = (spread.T @ squares).reshape(k - 1, k - 1, p, p).transpose(0, 2, 1, 3)
            score = ((posterior - prior)[:, 1:].T @ x).ravel()
            step = np.linalg.solve(hessian.reshape(len(score), -1), score)
            logits[1:] += step.reshape(k - 1, p)
            if score @ step < tolerance:
                break
            prior = special.softmax(x @ logits.T, axis=1)
    return value, prior.mean(axis=0)


def from_table(rows, table, counts=None):
    """Run textbook EM on the package's rows, from one of its starts."""
    each = np.repeat(
        np.arange(len(rows.cell)), (rows.counts if counts is None else counts).astype(int)
    )
    data = rows.x.T[rows.pattern[each]], rows.secondary[each], rows.cell[each], rows.outcome[each]
    logits, means, log_variances = split(table[0])
    return textbook_em(*data, logits, means, np.exp(log_variances))


@cache
def problem(name, n_starts):
    """Return rows, their likelihood and the starts that `attribute` would use."""
    rng = np.random.default_rng(1)
    if name == "asbestos":
        data = asbestos_rows(rng).set_axis(["z", "m", "y", "w"], axis=1)
    else:
        data = design_d1(name, rng)
    z, m, y, w = (data[column].to_numpy() for column in "zmyw")
    ones = np.ones(len(data))
    rows = Rows.collect(2 * z + m, y, w, np.column_stack([ones, data.filter(like="x")]), ones)
    search = Search(rows, True, n_starts, run=None)
    layout = search.layout("shared")
    return rows, search.likelihood(layout), search.starts(layout)


def our_fit(name, n_starts):
    _, likelihood, starts = problem(name, n_starts)
    with numerical_work():
        return [climb(likelihood, likelihood.layout.pack(start)) for start in starts]


def their_fit(name, n_starts):
    rows, _, starts = problem(name, n_starts)
    with numerical_work():
        return [from_table(rows, start) for start in starts]


def same_starts(label, name, n_starts):
    def prepared(fit):
        problem(name, n_starts)
        return partial(fit, name, n_starts)

    sides = partial(prepared, our_fit), partial(prepared, their_fit)
    return Timing(f"{label}, {n_starts} starts", *sides, "textbook EM", 5)


def our_bootstrap():
    data = asbestos_rows(np.random.default_rng(1))

    def call():
        str(pymediate.attribute(data, **ASBESTOS, secondary="weight", sims=RESAMPLES, rng=1))
        return float(RESAMPLES)

    return call


def their_bootstrap(size=5):
    """Only a few refits from the estimate, with no search: the ratio is of resamples a second."""
    rows = problem("asbestos", 4)[0]
    best = max(our_fit("asbestos", 4), key=lambda fit: fit.objective)
    n = rows.counts.sum()
    resamples = np.random.default_rng(1).multinomial(n, rows.counts / n, size)
    return lambda: float(len([from_table(rows, best.table, counts) for counts in resamples]))


CASES = [
    same_starts("design D.1, 1,000 rows", 1000, 10),
    same_starts("design D.1, 20,000 rows", 20_000, 4),
    same_starts("asbestos, 21,319 rows", "asbestos", 4),
    Timing(f"asbestos, {RESAMPLES} resamples", our_bootstrap, their_bootstrap, "textbook EM", 5),
]
