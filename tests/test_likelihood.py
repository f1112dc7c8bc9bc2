"""Ordered, nominal, count and censored models: against R, and where R is wrong."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import ArgumentError, DataError, ModelError, mediate, models
from r_reference.reference import RModel, data
from tests.families import duration
from tests.kinds import OLS
from tests.support import (
    assert_agrees,
    assert_same,
    brute_force,
    estimates,
    plug_in,
    problem_of,
    standard_errors,
)

pytestmark = pytest.mark.filterwarnings("ignore")

D = data("likelihood").astype(
    {name: pd.CategoricalDtype(list("abc"), ordered=True) for name in ("grade", "m_grade")}
)
M, RIGHT = OLS.fit("m ~ t + x", D), "t + m + x"
DISTRIBUTIONS = ["weibull", "exponential", "lognormal", "loglogistic", "gaussian"]


def ordered(formula, rows=D, distr="probit"):
    return OrderedModel.from_formula(formula, rows, distr=distr).fit(method="bfgs", disp=0)


def inflated(kind, rows=D):
    extra = sm.add_constant(rows[["t"]])
    return kind.from_formula(f"inflated ~ {RIGHT}", rows, exog_infl=extra).fit(disp=0, maxiter=200)


def outcome_model(fit, **arguments):
    """The adapter's parameters, and their standard errors for a kind of covariance."""
    setup = problem_of(M, fit, **arguments)
    model, sample = setup.problem.outcome, setup.uncertainty.sample
    return model.params, lambda kind: np.linalg.norm(model.covariance_root(kind, sample), axis=1)


@pytest.mark.parametrize("weights", ["", "w"])
@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_survreg_equals_r_with_tied_times(r, dist, weights):
    twin = RModel(f"Surv(time, seen) ~ {RIGHT}", "survreg", dist, weights)
    fit = models.survreg(f"time ~ {RIGHT}", D, event="seen", dist=dist, weights=weights or None)
    assert D["time"].duplicated().mean() > 0.5
    assert_equals_survreg(fit, r.about("oracle_estimates", "likelihood", twin))


@pytest.mark.parametrize(("lower", "upper"), [(0, np.inf), (-np.inf, 2), (0, 2)])
def test_tobit_equals_r(r, lower, upper):
    low = "ifelse(clipped == 0, NA, clipped)" if lower == 0 else "clipped"
    high = "ifelse(clipped == 2, NA, clipped)" if upper == 2 else "clipped"
    twin = RModel(f"Surv({low}, {high}, type = 'interval2') ~ {RIGHT}", "survreg", "gaussian")
    fit = models.tobit(f"clipped ~ {RIGHT}", D, lower=lower, upper=upper)
    assert_equals_survreg(fit, r.about("oracle_estimates", "likelihood", twin))
    assert "Log(scale)" in str(fit.summary())


def assert_equals_survreg(fit, answer):
    np.testing.assert_allclose(fit.params[:4], answer["coefficients"], rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(fit.cov_params())), answer["errors"], rtol=1e-6)
    assert [fit.scale_estimate] == pytest.approx(answer["scale"], rel=1e-6)
    assert [fit.llf] == pytest.approx(answer["log_likelihood"], rel=1e-8)


def test_survreg_sandwiches_equal_r(r):
    twin = RModel(f"Surv(time, seen) ~ {RIGHT}", "survreg", "weibull")
    answer = r.about("oracle_sandwich_errors", "likelihood", twin, "school")
    fit = models.survreg(f"time ~ {RIGHT}", D, event="seen")
    np.testing.assert_allclose(outcome_model(fit)[1]("HC0"), answer["HC0"], rtol=1e-6)
    clustered = outcome_model(fit, cluster="school")[1]("cluster")
    np.testing.assert_allclose(clustered, answer["cluster"], rtol=1e-6)


@pytest.mark.parametrize(("distr", "method"), [("probit", "probit"), ("logit", "logistic")])
def test_ordered_fits_equal_polr(r, distr, method):
    answer = r.about("oracle_estimates", "likelihood", RModel(f"grade ~ {RIGHT}", "polr", method))
    params, errors = outcome_model(ordered(f"grade ~ {RIGHT}", distr=distr))
    ours = [*params[:3], -params[3], -params[3] + np.exp(params[4])]
    np.testing.assert_allclose(ours, answer["coefficients"], rtol=1e-6, atol=1e-7)
    # polr differences its gradient with steps of 1e-3.
    np.testing.assert_allclose(errors("model")[:4], answer["errors"][:4], rtol=1e-5)


def test_nominal_fits_equal_multinom(r):
    answer = r.about("oracle_estimates", "likelihood", RModel(f"grade ~ {RIGHT}", "multinom"))
    params, errors = outcome_model(
        smf.mnlogit(f"code ~ {RIGHT}", D.assign(code=D["grade"].cat.codes)).fit(disp=0)
    )
    np.testing.assert_allclose(params, answer["coefficients"], atol=1e-6)
    np.testing.assert_allclose(errors("model"), answer["errors"], rtol=1e-6)


def test_negative_binomial_fits_equal_glm_nb(r):
    answer = r.about("oracle_estimates", "likelihood", RModel(f"count ~ {RIGHT}", "glm_nb"))
    fit = smf.negativebinomial(f"count ~ {RIGHT}", D).fit(disp=0)
    params, errors = outcome_model(fit)
    np.testing.assert_allclose(params[:4], answer["coefficients"], rtol=1e-6)
    assert [1 / (params[4] ** 2 + 1e-6)] == pytest.approx(answer["scale"], rel=1e-6)
    # glm.nb holds alpha fixed, and statsmodels does not.
    np.testing.assert_allclose(errors("model")[:4], fit.bse[:4], rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "dist"),
    [(sm.ZeroInflatedPoisson, "poisson"), (sm.ZeroInflatedNegativeBinomialP, "negbin")],
)
def test_zero_inflated_fits_equal_pscl(r, kind, dist):
    answer = r.about(
        "oracle_estimates", "likelihood", RModel(f"inflated ~ {RIGHT} | t", "zeroinfl", dist)
    )
    params, errors = outcome_model(inflated(kind))
    np.testing.assert_allclose(params[:6], answer["coefficients"], atol=1e-6)
    # zeroinfl differences its gradient with steps of 1e-3.
    np.testing.assert_allclose(errors("model")[:6], answer["errors"], rtol=1e-4)


def test_an_ordered_outcome_agrees_with_r(r):
    pair = RModel("m ~ t + x"), RModel(f"grade ~ {RIGHT}", "polr", "probit")
    answer = r.mediate("likelihood", *pair, treat="t", mediator="m", boot=True, sims=200)
    result = mediate(M, ordered(f"grade ~ {RIGHT}"), treat="t", boot=True, target="sample", rng=1)
    assert_agrees(result, answer, 200)


def test_an_ordered_mediator_agrees_with_r(r):
    pair = RModel("m_grade ~ t + x", "polr", "probit"), RModel("y ~ t + m_grade + x", "factor_lm")
    answer = r.mediate("likelihood", *pair, treat="t", mediator="m_grade", boot=True, sims=200)
    fits = ordered("m_grade ~ t + x"), OLS.fit("y ~ t + m_grade + x", D)
    result = mediate(*fits, treat="t", boot=True, target="sample", rng=1)
    assert_agrees(result, answer, 200, spread="narrower")


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_a_duration_outcome_agrees_with_r_on_its_location(r, dist):
    pair = RModel("m ~ t + x"), RModel(f"Surv(time, seen) ~ {RIGHT}", "survreg", dist)
    answer = r.mediate("likelihood", *pair, treat="t", mediator="m", sims=400)
    fit = models.survreg(f"time ~ {RIGHT}", D, event="seen", dist=dist)
    assert_agrees(
        mediate(M, fit, treat="t", quantity="location", target="sample", rng=1), answer, 400
    )


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_a_duration_mediator_agrees_with_r(r, dist):
    pair = RModel("Surv(m_time) ~ t + x", "survreg", dist), RModel("y ~ t + m_time + x")
    answer = r.mediate("likelihood", *pair, treat="t", mediator="m_time", sims=400)
    fits = models.survreg("m_time ~ t + x", D, dist=dist), OLS.fit("y ~ t + m_time + x", D)
    assert_agrees(mediate(*fits, treat="t", target="sample", rng=1), answer, 400)


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_survival_and_restricted_means(dist):
    rows, grid = D[:100], 2.0 * np.linspace(0, 1, 129) ** 2
    fits = (
        OLS.fit("m ~ t + x", rows),
        models.survreg(f"time ~ {RIGHT}", rows, event="seen", dist=dist),
    )
    for quantity, predict in {
        "survival": lambda d: duration(fits[1], d).sf(2.0),
        "rmst": lambda d: integrate.simpson(duration(fits[1], d).sf(grid), x=grid),
    }.items():
        result = plug_in(*fits, quantity=quantity, time=2.0)
        expected = brute_force(*fits, rows, "m", predict=predict)
        assert np.abs((estimates(result) - expected) / standard_errors(result)).max() < 1e-3


@pytest.mark.parametrize("dist", DISTRIBUTIONS[:4])
def test_the_table_of_restricted_means_equals_the_formula(dist):
    fit = models.survreg(f"time ~ {RIGHT}", D, event="seen", dist=dist)
    link = problem_of(M, fit, quantity="rmst", time=2).problem.outcome.link
    eta, extras = np.tile(np.linspace(-8, 8, 999), (3, 1)), np.log([[0.3], [0.7], [1.5]])
    single = link.bind(extras.astype(np.float32)).mean(eta.astype(np.float32))
    np.testing.assert_allclose(single, link.bind(extras).mean(eta), rtol=0, atol=5e-5)


def test_the_treatment_and_mediator_move_the_inflation_too():
    columns = ["t", "m", "w"]
    extra = sm.add_constant(D[columns])
    fit = sm.ZeroInflatedPoisson.from_formula("inflated ~ C(t, Sum) + I(m / 2)", D, exog_infl=extra)
    fit = fit.fit(disp=0, maxiter=500, gtol=1e-9)

    def predict(rows):
        return fit.predict(rows, exog_infl=np.column_stack([np.ones(len(rows)), rows[columns]]))

    np.testing.assert_allclose(
        estimates(plug_in(M, fit)), brute_force(M, fit, D, "m", predict=predict), 1e-5
    )
    result = plug_in(M, fit, covariates={"w": 2})
    np.testing.assert_allclose(
        estimates(result), brute_force(M, fit, D, "m", predict=predict, w=2), 1e-5
    )


def test_levels_that_only_the_inflation_uses():
    rows = D.assign(t=D["m_grade"].astype(str), kind=np.where(D["t"], "p", "q"))
    rows = rows.drop(columns="m_grade")

    def inflation(d):
        return np.column_stack([np.ones(len(d)), d["t"] == "a", d["kind"] == "q"])

    fit = sm.ZeroInflatedPoisson.from_formula("inflated ~ m", rows, exog_infl=inflation(rows))
    fits = OLS.fit("m ~ t", rows), fit.fit(disp=0, maxiter=500, gtol=1e-9)
    result = plug_in(*fits, control_value="a", treat_value="b", covariates={"kind": "q"})
    expected = brute_force(
        *fits,
        rows,
        "m",
        values="ab",
        kind="q",
        predict=lambda d: fits[1].predict(d, exog_infl=inflation(d)),
    )
    np.testing.assert_allclose(estimates(result), expected, rtol=1e-5)


def unrecognised_inflation():
    columns = np.column_stack([np.ones(len(D)), D["t"] * D["x"]])
    return sm.ZeroInflatedPoisson.from_formula("inflated ~ t + m", D, exog_infl=columns).fit(disp=0)


@pytest.fixture
def big():
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {"t": rng.integers(2, size=20_000)} | {v: rng.normal(size=20_000) for v in "xeu"}
    )


@pytest.fixture(params=[False, True], ids=["quasi-bayes", "bootstrap"])
def check(request):
    def check(model_m, model_y, truths, **arguments):
        result = mediate(
            model_m, model_y, treat="t", boot=request.param, sims=60, rng=1, **arguments
        )
        for name, truth in truths.items():
            error = getattr(result, f"{name}_sims").std(axis=0)
            assert np.all(np.abs(getattr(result, name) - truth) < 4 * error)
            assert np.max(error) < 0.1 * np.max(np.abs(truth))
        return result

    return check


@pytest.mark.parametrize("coding", ["words", "0, 1, 5", "1, 2, 3"])
def test_an_ordered_mediator_keeps_its_values(big, check, coding):
    rank = np.digitize(big.t + 0.5 * big.x + big.e, [0, 1])
    values = np.array([1, 2, 3] if coding == "1, 2, 3" else [0, 1, 5])
    words = pd.Categorical.from_codes(rank, ["low", "mid", "high"], ordered=True)
    big = big.assign(
        m=words if coding == "words" else values[rank], y=0.5 * big.t + values[rank] + big.u
    )
    truth = 0.629 if coding == "1, 2, 3" else 1.572
    check(ordered("m ~ t + x", big), OLS.fit("y ~ t + m", big), {"d_avg": truth})


def test_thresholds_are_drawn_with_the_slopes():
    def analysis(shift, formula="m_grade ~ t + x"):
        rows = D.assign(x=D["x"] + shift)
        return mediate(
            ordered(formula, rows), OLS.fit("y ~ t + m_grade", rows), treat="t", sims=20_000, rng=1
        )

    assert_same(analysis(0), analysis(40), 0.08)
    assert analysis(0, "m_grade ~ t").d0_ci[0] > 0


def test_an_ordered_outcome_keeps_its_labels(big, check):
    labels = ["low", "mid", "high"]
    big["m"] = big.t + big.e
    big["y"] = pd.cut(big.m + big.u, [-np.inf, 0, 1, np.inf], labels=labels)
    shift = stats.norm.cdf(1 / np.sqrt(2)) - 0.5
    result = check(
        OLS.fit("m ~ t", big), ordered("y ~ t + m", big), {"d0": np.array([-shift, 0, shift])}
    )
    assert result.categories == tuple(labels)
    table = result.tidy().query("effect == 'acme' and arm == 'control'")
    assert (list(table["category"]), list(table["estimate"])) == (labels, list(result.d0))
    np.testing.assert_array_equal(result.draws["d0", "high"], result.d0_sims[:, 2])
    assert f"ACME (control): Pr(y = low) {result.d0[0]:.2f}"[:-1] in " ".join(str(result).split())
    ticks = [tick.get_text() for tick in result.plot().get_yticklabels()]
    plt.close("all")
    assert ticks[:3] == ["ACME: low", "ACME: mid", "ACME: high"]


def test_bca_gives_an_interval_for_each_category():
    result = plug_in(M, ordered(f"grade ~ {RIGHT}"), sims=500, boot_ci_type="bca")
    low, high = result.d0_ci
    assert ((low < result.d0) & (result.d0 < high)).all()
    np.testing.assert_allclose(result.d0_sims.sum(axis=1), 0, atol=1e-6)


def test_a_weibull_mediator(big, check):
    big["m"] = np.exp(0.5 * big.t) * np.random.default_rng(1).weibull(2, len(big))
    big["y"] = big.m + big.u
    truth = special.gamma(1.5) * (np.exp(0.5) - 1)
    check(models.survreg("m ~ t", big), OLS.fit("y ~ t + m", big), {"d_avg": truth})


def test_a_tobit_outcome_is_on_the_observed_mean(big, check):
    big["m"] = big.t + big.e
    big["y"] = np.maximum(0, -1 + 0.5 * big.t + big.m + 2 * big.u)
    check(OLS.fit("m ~ t", big), models.tobit("y ~ t + m", big), {"d0": 0.412, "z0": 0.185})


def test_a_log_normal_outcome_on_its_mean_or_its_location(big, check):
    big["m"] = big.t + big.e
    big["y"] = np.exp(0.2 * big.t + 0.5 * big.m + big.u)
    fits = OLS.fit("m ~ t", big), models.survreg("y ~ t + m", big, dist="lognormal")
    check(*fits, {"d0": 1.212})
    check(*fits, {"d0": 0.735}, quantity="location")


def test_an_optimizer_that_stopped_short_is_continued():
    short = OrderedModel.from_formula(f"grade ~ {RIGHT}", D).fit(maxiter=5, disp=0)
    result = mediate(M, short, treat="t", rng=1)
    assert_same(result, mediate(M, ordered(f"grade ~ {RIGHT}"), treat="t", rng=1), 1e-3)
    assert "stopped short" in result.notes[0]


def test_a_zero_inflated_fit_that_ran_onto_the_plateau_starts_afresh():
    model = sm.ZeroInflatedNegativeBinomialP.from_formula(f"inflated ~ {RIGHT}", D)
    lost = model.fit([-40, 0, 0, 0, 0, 1], maxiter=200, disp=0)
    assert lost.params.iloc[0] < -30
    assert_same(plug_in(M, lost), plug_in(M, model.fit(maxiter=200, disp=0)), 1e-3)


def test_unused_categories():
    words = D["grade"].astype(str)
    padded = pd.Categorical(words, ["refused", "a", "unused", "b", "c"], ordered=True)
    expected = plug_in(M, ordered(f"grade ~ {RIGHT}"))
    assert_same(plug_in(M, ordered(f"grade ~ {RIGHT}", D.assign(grade=padded))), expected, 1e-3)


def test_a_negative_binomial_fit_of_poisson_counts():
    rows = D.assign(m=np.random.default_rng(3).poisson(np.exp(0.5 * D["t"])))
    model_y = OLS.fit("y ~ t + np.sqrt(m)", rows)
    for boot in (False, True):
        results = [
            mediate(fitter("m ~ t", rows).fit(disp=0), model_y, treat="t", boot=boot, rng=1)
            for fitter in (smf.negativebinomial, smf.poisson)
        ]
        assert_same(*results, 0.25)


def test_the_fitters_take_data_as_people_hold_it():
    def halve(values):
        return values / 2

    expected = models.survreg("time ~ t + I(m / 2)", D[3:], event="seen").params.to_numpy()
    untidy = D.assign(
        seen=D["seen"].astype("boolean").mask(D.index == 0), m=D["m"].mask(D.index.isin([1, 2]))
    )
    for rows in (untidy, untidy.set_axis(D.index % 5), pl.from_pandas(untidy)):
        fit = models.survreg("time ~ t + halve(m)", rows, event="seen", dist="Weibull")
        np.testing.assert_allclose(fit.params, expected, rtol=1e-8)
    scaled = models.tobit(f"I(1e7 * clipped) ~ {RIGHT}", D).params[:4]
    np.testing.assert_allclose(
        scaled, 1e7 * models.tobit(f"clipped ~ {RIGHT}", D).params[:4], rtol=1e-7
    )


def run(model_m=M, model_y=None, **arguments):
    return mediate(model_m, model_y or models.survreg("time ~ t + m", D), treat="t", **arguments)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: models.survreg("time ~ t", D, dist="weibul"), ArgumentError, "mean 'weibull'"),
        (lambda: models.survreg("time ~ t", D, event="sen"), ArgumentError, "mean 'seen'"),
        (lambda: models.survreg("time ~ t", D, event=D["seen"] + 1), DataError, "1 or True"),
        (lambda: models.survreg("time ~ t", D, event="grade"), DataError, "numbers or truth"),
        (lambda: models.survreg("time ~ t", D, event=[1, 0]), ArgumentError, "for each row"),
        (lambda: models.survreg("m ~ t", D), DataError, "times above zero"),
        (lambda: models.survreg("grade ~ t", D), ValueError, "must be numeric"),
        (lambda: models.survreg("time ~ t", D, event="t"), ModelError, "finite maximum"),
        (lambda: models.tobit("m ~ t", D), DataError, "outside the limits"),
        (lambda: models.tobit("m ~ t", D, lower=1, upper=0), ArgumentError, "below upper"),
        (lambda: models.tobit("seen ~ t", D, upper=1), DataError, "Every response is censored"),
        (lambda: models.tobit("clipped ~ x + I(2 * x)", D), ModelError, "aliased"),
        (lambda: run(model_y=unrecognised_inflation()), ModelError, "Column 1 of exog_infl"),
        (
            lambda: run(models.survreg("time ~ t", D, event="seen"), OLS.fit("y ~ t + time", D)),
            ModelError,
            "is censored",
        ),
        (lambda: run(quantity="rmst"), ArgumentError, "needs a time"),
        (lambda: run(time=2), ArgumentError, "time applies only"),
        (
            lambda: run(model_y=OLS.fit("y ~ t + m", D), quantity="rmst", time=1),
            ArgumentError,
            "does not give",
        ),
        (
            lambda: run(models.tobit("clipped ~ t", D), OLS.fit("y ~ t + clipped", D)),
            ModelError,
            "only be the outcome",
        ),
        (
            lambda: run(model_y=models.survreg("I(time**3) ~ t + m", D, dist="loglogistic")),
            ModelError,
            "mean is infinite",
        ),
        (
            lambda: run(
                model_y=ordered("grade ~ t + m", D.assign(grade=np.digitize(D["m"], [0, 1])))
            ),
            ModelError,
            "separation",
        ),
        (
            lambda: run(
                model_y=OrderedModel.from_formula("w ~ t + m", D).fit(
                    maxiter=1, disp=0, skip_hessian=True
                )
            ),
            ModelError,
            "categories",
        ),
        (
            lambda: run(model_y=smf.negativebinomial("time ~ t + m", D).fit(disp=0)),
            ModelError,
            "not a count",
        ),
        (
            lambda: run(
                model_y=smf.negativebinomial("count ~ t + m", D, loglike_method="nb1").fit(disp=0)
            ),
            ModelError,
            "nb2",
        ),
        (
            lambda: run(
                model_y=sm.ZeroInflatedPoisson.from_formula("I(count + 1) ~ t + m", D).fit(disp=0)
            ),
            ModelError,
            "excess zeros",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(call, error, match):
    with warnings.catch_warnings(action="ignore"), pytest.raises(error, match=match):
        call()
