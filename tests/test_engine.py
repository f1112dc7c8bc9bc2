"""Each way of integrating against a slower one, draw by draw."""

import numpy as np
import pytest
from scipy import special

from pymediate.engine.accuracy import contrasts
from pymediate.engine.affine import AtMean, Moments, NormalPredictor, TwoPoints
from pymediate.engine.grid import Grid, grid_rung
from pymediate.engine.means import SubsampleAverage
from pymediate.engine.path import Path
from pymediate.engine.plan import plan_means
from pymediate.engine.rows import distinct_rows
from pymediate.engine.rungs import choose_rung
from pymediate.engine.table import Table
from pymediate.models.links import Probit
from tests.kinds import LOGIT, OLS, POISSON, PROBIT, glm
from tests.support import problem_of, simulate

GAMMA = glm("Gamma", "log")
CASES = [
    (Moments, OLS, "m ~ t * x", OLS, "y ~ t * m + x"),
    (Moments, OLS, "m ~ t + x", OLS, "y ~ t + m * x + m:g"),
    (Moments, OLS, "np.log(mp) ~ t + x", OLS, "y ~ t + np.log(mp)"),
    (AtMean, POISSON, "mc ~ t + x", OLS, "y ~ t * mc + x"),
    (AtMean, GAMMA, "mp ~ t + x", OLS, "y ~ t + I(mp * x) + mp"),
    (NormalPredictor, OLS, "m ~ t + x", PROBIT, "yb ~ t * m + x"),
    (NormalPredictor, OLS, "m ~ t + x", LOGIT, "yb ~ t + m * x"),
    (NormalPredictor, OLS, "m ~ t + x", POISSON, "yc ~ t + center(m) + x"),
    (NormalPredictor, OLS, "m ~ t + x", glm("binomial", "cloglog"), "yb ~ t + m + x"),
    (Grid, OLS, "m ~ t + x", LOGIT, "yb ~ t * I(m > 0.5) + m"),
    (Grid, OLS, "m ~ t", OLS, "y ~ t + I(m > 1)"),
    (Grid, OLS, "m ~ t + x", OLS, "y ~ t + bs(m, df=5)"),
    (Grid, OLS, "m ~ t + x", OLS, "y ~ t + I(m > x)"),
    (Grid, OLS, "np.log(mp) ~ t + x", LOGIT, "yb ~ t + mp"),
    (Grid, POISSON, "mc ~ t + x", LOGIT, "yb ~ t + mc"),
    (Grid, POISSON, "mc ~ t", OLS, "y ~ t + I(mc > 3)"),
    (Grid, GAMMA, "mp ~ t + x", POISSON, "yc ~ t + np.log(mp)"),
    (Grid, glm("inverse.gaussian", "log"), "mp ~ t + x", LOGIT, "yb ~ t + mp"),
]


def drawn(n, kind_m, formula_m, kind_y, formula_y, sims):
    rows = simulate(n)
    setup = problem_of(kind_m.fit(formula_m, rows), kind_y.fit(formula_y, rows))
    root = setup.covariance_root()
    normals = np.random.default_rng(0).normal(size=(sims, root.shape[1]))
    return setup.problem, setup.uncertainty.sample, setup.problem.params + normals @ root.T


def assert_within_a_hundredth(approximate, exact):
    """In the mean square, and in the quantiles that make an interval."""
    approximate, exact = contrasts(approximate), contrasts(exact)
    spread = exact.std(axis=0)
    assert (np.sqrt(np.mean((approximate - exact) ** 2, axis=0)) < 0.01 * spread).all()
    limits = [np.quantile(draws, [0.025, 0.975], axis=0) for draws in (approximate, exact)]
    assert (np.abs(limits[0] - limits[1]) < 0.01 * spread).all()


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[2]} / {case[4]}")
def test_draws_against_a_fine_grid(case, n):
    problem, sample, draws = drawn(n, *case[1:], sims=200)
    rows = np.arange(n)
    assert type(choose_rung(problem).prepare(rows, draws)(8)) is case[0]
    fine = grid_rung(Path.of(problem)).prepare(rows, draws)(1024 if "> x" in case[4] else 192)
    counts = np.random.default_rng(1).multinomial(n, np.full(n, 1 / n), len(draws))
    means = plan_means(problem, sample, draws, resampled=True).means
    assert_within_a_hundredth(means(draws), fine.total(draws, np.full(n, 1 / n)))
    assert_within_a_hundredth(means(draws, counts), fine.total(draws, counts / n))


@pytest.mark.parametrize("case", [CASES[9], CASES[13], CASES[14], CASES[17]], ids=lambda c: c[4])
def test_a_table_against_every_row(case):
    problem, sample, draws = drawn(1500, *case[1:], sims=400)
    counts = np.random.default_rng(1).multinomial(1500, np.full(1500, 1 / 1500), 100)
    means = plan_means(problem, sample, draws, resampled=True).means
    assert isinstance(means.tiles[0][1], Table)
    fine, draws = choose_rung(problem).prepare(np.arange(1500), draws)(128), draws[:100]
    assert_within_a_hundredth(means(draws), fine.total(draws, np.full(1500, 1 / 1500)))
    assert_within_a_hundredth(means(draws, counts), fine.total(draws, counts / 1500))


def test_a_binary_mediator_under_an_identity_link_needs_only_its_mean():
    problem, _, draws = drawn(200, LOGIT, "mb ~ t + x", OLS, "y ~ t * mb + mb:x", sims=20)
    at_mean = choose_rung(problem).prepare(np.arange(200), draws)(1)
    weights = np.full(200, 1 / 200)
    summed = TwoPoints(**vars(at_mean)).total(draws, weights)
    np.testing.assert_allclose(at_mean.total(draws, weights), summed, rtol=1e-12)


@pytest.mark.parametrize("case", [CASES[5], CASES[6], CASES[7], CASES[14]], ids=lambda c: c[4])
def test_a_subsample_of_many_rows_against_all_of_them(case):
    problem, sample, draws = drawn(12_000, *case[1:], sims=200)
    plan = plan_means(problem, sample, draws, resampled=False)
    assert isinstance(plan.means, SubsampleAverage)
    whole = choose_rung(problem).prepare(np.arange(12_000), draws)(24)
    weights = np.full(12_000, 1 / 12_000)
    assert_within_a_hundredth(plan.means(draws), whole.total(draws, weights))
    np.testing.assert_allclose(plan.estimate, whole.total(problem.params[None], weights)[0], 1e-5)


def test_identical_rows_are_merged():
    problem, sample, draws = drawn(500, OLS, "m ~ t * g", LOGIT, "yb ~ t + m * g", sims=50)
    assert len(distinct_rows(problem)[0].index) == 3
    counts = np.random.default_rng(1).multinomial(500, np.full(500, 1 / 500), 50)
    unmerged = choose_rung(problem).prepare(np.arange(500), draws)(32).total(draws, counts / 500)
    assert_within_a_hundredth(
        plan_means(problem, sample, draws, True).means(draws, counts), unmerged
    )


def test_the_single_precision_normal_distribution_function():
    x = np.linspace(-12, 12, 10_001)
    single = Probit().mean(x.astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, special.ndtr(x), rtol=0, atol=5e-7)
