"""Quantile regression as outcome and mediator, against R, a linear program and known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, sparse, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import MediationError, datasets, mediate
from pymediate.engine.rungs import choose_rung
from pymediate.models.quantile.model import LEVELS
from r_reference.reference import RModel, data
from tests.support import (
    assert_agrees,
    assert_same,
    contrast,
    estimates,
    plug_in,
    problem_of,
    simulate,
    standard_errors,
)

pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations")
M, Y = "m ~ t + x", "y ~ t + m + x"


def rq(formula, frame, q=0.5):
    return smf.quantreg(formula, frame).fit(q=q)


def exact(matrix, response, level, counts=1.0):
    """The coefficients and the least loss, from the dual linear program."""
    counts = counts * np.ones(len(response))
    bounds = np.column_stack([(level - 1) * counts, level * counts])
    solved = optimize.linprog(
        -response, A_eq=sparse.csr_array(matrix.T), b_eq=np.zeros(matrix.shape[1]), bounds=bounds
    )
    return -solved.eqlin.marginals, -solved.fun


def summed(model_m, model_y, frame, back=lambda m: m, process=None):
    """Average the predictions over the quantiles that stand for the mediator."""
    model = problem_of(model_m, model_y).problem.models[0]
    fits, shares = process or (model.params.reshape(model.n_indices, -1), model.link.shares)
    means = [[0, 0], [0, 0]]
    for s in (0, 1):
        matrix = np.column_stack([np.ones(len(frame)), np.full(len(frame), s), frame["x"]])
        rows = pd.concat([frame.assign(m=back(matrix @ fit)) for fit in fits], ignore_index=True)
        for t in (0, 1):
            values = np.asarray(model_y.predict(rows.assign(t=t)))
            by_level = values.reshape(len(fits), len(frame), *values.shape[1:]).mean(axis=1)
            means[t][s] = shares @ by_level
    return contrast(means)


@pytest.mark.parametrize("q", [0.03, 0.25, 0.5, 0.9])
def test_coefficients_and_covariance_are_rs(r, q):
    frame = data("quantile")
    answer = r.about("oracle_rq", "quantile", RModel(Y, "rq", str(q)))
    setup = problem_of(smf.ols(M, frame).fit(), rq(Y, frame, q))
    root = setup.covariance_root()[-4:]
    np.testing.assert_allclose(setup.problem.outcome.params, answer["coefficients"], rtol=1e-6)
    np.testing.assert_allclose((root @ root.T).ravel(), answer["covariance"], rtol=1e-5)


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("formula", [Y, "y ~ t * m + x"])
def test_outcome_agrees_with_r(r, formula, boot):
    frame, options = data("quantile"), {"treat": "t", "mediator": "m", "boot": boot}
    answer = r.mediate("quantile", RModel(M), RModel(formula, "rq", "0.75"), sims=400, **options)
    fits = smf.ols(M, frame).fit(), rq(formula, frame, 0.75)
    result = mediate(*fits, sims=2000, rng=0, **options)
    assert_agrees(result, answer, 400)
    assert "conditional 0.75 quantile of y" in str(result.summary())


def test_mediator_agrees_with_r(r):
    frame, options = data("quantile"), {"treat": "t", "mediator": "m", "boot": True}
    outcome = RModel("event ~ t + m + x", "binomial", "logit")
    answer = r.mediate("quantile", RModel(M, "rq", "0.5"), outcome, sims=60, **options)
    fits = rq(M, frame), smf.logit(outcome.formula, frame).fit(disp=0)
    assert_agrees(mediate(*fits, sims=200, rng=0, **options), answer, 60, spread="narrower")


@pytest.mark.parametrize("q", [0.01, 0.3, 0.5, 0.95])
@pytest.mark.parametrize("response", ["depress2", "job_disc", "I(1e9 * depress2 ** 6)"])
def test_refits_reach_the_least_loss(response, q):
    # These responses have many ties, so the loss is unique where the coefficients may not be.
    jobs = datasets.load("jobs").rename(columns={"treat": "t"})
    model_y = rq(f"{response} ~ t + job_seek + age + educ", jobs, q)
    model = problem_of(smf.ols("job_seek ~ t", jobs).fit(), model_y).problem.outcome
    counts = np.random.default_rng(0).multinomial(899, np.full(899, 1 / 899), 12)
    matrix, unit = model.design.matrix, np.median(model.observed)
    for row, params in zip(counts, model.refitter()(counts)[0], strict=True):
        residuals = (model.observed - matrix @ params) / unit
        loss = row @ (residuals * (q - (residuals < 0)))
        assert loss == pytest.approx(exact(matrix, model.observed / unit, q, row)[1], rel=1e-6)


def test_refits_of_the_process_are_the_linear_programs():
    frame = simulate(301)
    model = problem_of(rq(M, frame), smf.ols(Y, frame).fit()).problem.models[0]
    counts = np.random.default_rng(0).multinomial(301, np.full(301, 1 / 301), 2)
    for row, params in zip(counts, model.refitter()(counts)[0], strict=True):
        fits = [exact(model.design.matrix, model.observed, level, row)[0] for level in LEVELS]
        # Where the loss is nearly flat the coefficients are loose, but the loss itself is not.
        residuals = model.observed - np.array([params.reshape(-1, 3), fits]) @ model.design.matrix.T
        ours, least = (residuals * (LEVELS[:, None] - (residuals < 0))) @ row
        assert (ours - least < 0.04 * LEVELS * (1 - LEVELS)).all()
        errors = (params.reshape(-1, 3) - fits).T @ model.link.shares
        assert np.abs(errors).max() < 0.01 / np.sqrt(301)


@pytest.mark.parametrize(
    ("fit", "formula"),
    [
        (smf.ols, "y ~ t * m + x"),
        (smf.ols, "y ~ t * I(m**2) + m + x"),
        (smf.ols, "y ~ t + m + I(m > 0.7) + x"),
        (smf.ols, "y ~ t + x * np.sin(m)"),
        (smf.logit, "yb ~ t + m + x"),
        (smf.poisson, "yc ~ t * m + m:x"),
    ],
)
def test_mediator_is_summed_over_its_levels(fit, formula):
    frame = simulate(201)
    model_m, model_y = rq(M, frame), fit(formula, frame).fit(disp=0)
    result = plug_in(model_m, model_y)
    error = estimates(result) - summed(model_m, model_y, frame)
    assert (np.abs(error) < 0.005 * standard_errors(result)).all()


def test_transformed_mediator_and_ordered_outcome():
    frame = simulate(201).assign(m=lambda d: d["mp"], grade=lambda d: pd.qcut(d["y"], 3))
    model_m = rq("np.log(m) ~ t + x", frame)
    model_y = OrderedModel.from_formula("grade ~ t + m + x", frame).fit(method="newton", disp=0)
    result = plug_in(model_m, model_y)
    error = estimates(result) - summed(model_m, model_y, frame, back=np.exp)
    assert (np.abs(error) < 0.005 * standard_errors(result)).all()


def whole_process(matrix, response):
    """Every solution from level 0 to 1, and the stretch of levels that it holds for.

    The least loss is concave in the level, and each solution's loss is a line that touches it.
    """

    def solved(level):
        fit = exact(matrix, response, level)[0]
        residuals = response - matrix @ fit
        return fit, residuals.sum(), -residuals[residuals < 0].sum()

    def between(first, last):
        if first[1] - last[1] < 1e-9:
            return []
        level = (last[2] - first[2]) / (first[1] - last[1])
        middle = solved(level)
        if (first[1] - middle[1]) * level + first[2] - middle[2] < 1e-9:
            return [(level, last[0])]
        return between(first, middle) + between(middle, last)

    first = solved(1e-6)
    starts, fits = zip((0, first[0]), *between(first, solved(1 - 1e-6)), strict=True)
    return np.array(fits), np.diff(starts, append=1)


def test_the_levels_stand_for_the_whole_process():
    frame = data("quantile")
    model_m = rq(M, frame)
    whole = whole_process(model_m.model.exog, model_m.model.endog)
    for model_y in (
        smf.ols(Y, frame).fit(),
        smf.ols("y ~ t + m + I(m**2) + x", frame).fit(),
        smf.ols("y ~ t + I(m > 0.7) + x", frame).fit(),
        smf.logit("event ~ t * m + x", frame).fit(disp=0),
    ):
        result = plug_in(model_m, model_y, sims=60)
        error = estimates(result) - summed(model_m, model_y, frame, process=whole)
        assert (np.abs(error) < 0.01 * standard_errors(result)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_threshold_is_resolved_when_all_rows_of_an_arm_share_their_quantiles(seed):
    """The process of `m ~ t` is each arm's own distribution, so shares can be counted."""
    frame = simulate(600, seed)
    model_y = smf.ols("y ~ t + I(1 * (m > 0.7))", frame).fit()
    control, treated = (frame["m"] > 0.7).groupby(frame["t"]).mean()
    result = plug_in(rq("m ~ t", frame), model_y)
    # In each arm, the share is off by at most half the widest stretch of 1,024 levels.
    assert abs(result.d0 / model_y.params.iloc[-1] - (treated - control)) < np.pi / 2048
    assert abs(result.d0_sims.mean() - result.d0) < 0.5 * result.d0_sims.std()


def test_mediator_on_sorted_rows():
    """Fault 2i: R gives the i-th row the i-th smallest level, and finds an ADE of 1.07."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.uniform(-2, 2, 600)), "t": rng.integers(2, size=600)})
    frame["m"] = frame["t"] + rng.normal(size=600)
    frame["y"] = frame.eval("t * m * x") + 0.1 * rng.normal(size=600)
    results = [
        plug_in(rq(M, rows), smf.ols("y ~ t * m * x", rows).fit())
        for rows in (frame, frame.sample(frac=1, random_state=0))
    ]
    assert abs(results[0].z0) < 3 * results[0].z0_sims.std() < 0.3
    np.testing.assert_allclose(*map(estimates, results), atol=1e-4)


def test_mediator_whose_spread_carries_the_effect():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.integers(2, size=2000), "x": rng.normal(size=2000)})
    frame["m"] = (1 + frame["t"]) * rng.normal(size=2000)
    frame["y"] = frame["m"] ** 2 + rng.normal(size=2000)
    result = plug_in(rq(M, frame), smf.ols("y ~ t + I(m**2)", frame).fit())
    assert abs(result.d0 - 3) < 3 * result.d0_sims.std() < 1


@pytest.mark.parametrize("options", [{}, {"robust_se": True}, {"cluster": "school"}])
def test_outcome_covers_a_known_truth(options):
    rng, q, hits = np.random.default_rng(0), 0.75, []
    for _ in range(150):
        school = np.arange(600) // 10
        t = rng.integers(2, size=60)[school] if "cluster" in options else rng.integers(2, size=600)
        shared = rng.normal(size=60)[school] if "cluster" in options else rng.normal(size=600)
        m, error = 0.8 * t + rng.normal(size=600), (shared + rng.normal(size=600)) / 2**0.5
        frame = pd.DataFrame({"t": t, "m": m, "y": 0.5 * m + (1 + t) * error, "school": school})
        with pytest.warns(match="Maximum number"):
            model_y = smf.quantreg("y ~ t + m", frame).fit(q=q, max_iter=2)
        fits = smf.ols("m ~ t", frame).fit(), model_y
        result = mediate(*fits, treat="t", sims=400, rng=rng, **options)
        intervals = ((result.d0_ci, 0.4), (result.z0_ci, stats.norm.ppf(q)))
        hits.append([low < truth < high for (low, high), truth in intervals])
    assert (np.mean(hits, axis=0) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 150)).all()


@pytest.mark.parametrize(
    ("fit_m", "options"),
    [
        (smf.ols, {}),
        (smf.ols, {"cluster": "school"}),
        (smf.ols, {"boot": True, "boot_ci_type": "bca", "cluster": "school"}),
        (smf.quantreg, {"boot": True, "boot_ci_type": "bca", "cluster": "school"}),
    ],
)
def test_missing_rows_and_text_treatment(fit_m, options):
    messy = simulate(203).assign(t=lambda d: d["t"].map({0: "no", 1: "yes"}))
    messy.loc[3, "y"] = messy.loc[8, "m"] = np.nan
    options = options | {"treat": "t", "sims": 60, "rng": 0, "covariates": {"x": 1}}
    results = [
        mediate(fit_m(M, rows).fit(), rq("y ~ t + m * x", rows, 0.31), dropobs=True, **options)
        for rows in (messy, messy.dropna().assign(t=lambda d: 1 * (d["t"] == "yes")))
    ]
    assert_same(*results, tolerance=1e-2)


def test_resamples_without_a_rare_category():
    frame = simulate(201)
    frame.loc[0, "g"] = "rare"
    assert plug_in(smf.ols(M, frame).fit(), rq(f"{Y} + g", frame), sims=100).n_failed == 0
    frame.loc[1, "g"] = "rarer"
    assert plug_in(rq(f"{M} + g", frame), smf.ols("y ~ t + I(m**2)", frame).fit()).n_failed == 0
    frame["t"] = 1 * (frame.index < 2)
    with pytest.raises(MediationError, match="not determined"):
        plug_in(smf.ols(M, frame).fit(), rq(Y, frame), sims=300)


def test_workers_get_plain_arrays():
    frame = simulate(301)
    fits = rq(M, frame), smf.ols("y ~ t + cr(m, df=4, constraints='center')", frame).fit()
    problem = problem_of(*fits).problem
    integrand = choose_rung(problem).prepare(np.arange(301), problem.params[None])(16)
    assert pickle.dumps((integrand, problem.models[0].refitter()))


def test_refusals():
    frame = simulate().assign(whole=lambda d: d["m"].round())
    linear_m, linear_y = smf.ols(M, frame).fit(), smf.ols(Y, frame).fit()
    with pytest.raises(MediationError, match=r"extreme.*bootstrap"):
        mediate(rq(M, frame), linear_y, treat="t")
    with pytest.raises(MediationError, match="more than two values"):
        plug_in(linear_m, rq("yb ~ t + m", frame))
    with pytest.raises(MediationError, match="undefined"):
        plug_in(
            rq("mp ~ t + x", frame), smf.ols("y ~ t + np.log(mp - 0.25)", frame).fit(), dropobs=True
        )
    with pytest.raises(MediationError, match="between two observed values"):
        plug_in(rq("whole ~ t", frame), smf.ols("y ~ t + I(whole > 1)", frame).fit())
    tied = smf.logit("mb ~ t", frame).fit(disp=0), rq("yc ~ t + mb", frame)
    with pytest.raises(MediationError, match="tied"):
        mediate(*tied, treat="t")
    assert "ties" in str(plug_in(*tied).summary())
