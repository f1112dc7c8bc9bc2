"""The fitters that take R's formulas, against R's own."""

import pickle
import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pymediate
from pymediate import MediationError, ModelError, mediate, models
from r_reference import reference
from tests.r_scripts import data, r_data

D = data()


def assert_as_in_r(r, call, fitted, coefficients=None, tolerance=1e-8):
    oracle = lambda: reference.session.R["oracle_formula"](r_data(), call)  # noqa: E731
    answer = r._answer(["formula", call], oracle)
    assert len(fitted) == answer["n"][0]
    assert_allclose(np.asarray(fitted)[::9], answer["fitted"], rtol=tolerance, atol=tolerance)
    if coefficients is not None:
        assert_allclose(np.sort(coefficients), answer["coefficients"], 10 * tolerance, tolerance)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + I(x^2) + I(age^3 / 1000) + I(-z^2) + I(age^-1) + I(2^-x^2)",
        "y ~ factor(school) + as.factor(t) + site + grade + kind + urban",
        "y ~ relevel(factor(site), ref = 'north') * x + relevel(kind, 'b')",
        "y ~ relevel(factor(school), ref = 3) + factor(t, levels = c(1, 0), labels = c('a', 'b'))",
        "y ~ ordered(school %% 4) + factor(grade, ordered = FALSE)",
        "y ~ poly(age, 3) + poly(x, degree = 2, raw = TRUE) + gappy",
        "y ~ ns(x, 4) + ns(age, knots = c(30, 50), Boundary.knots = c(25, 60)) + gappy",
        "y ~ ns(gappy, df = 3) + ns(z) + ns(m_binary + m_count * (m > 1), df = 3)",
        "y ~ bs(x, df = 5) + bs(z, degree = 2) + bs(age, knots = 40) + gappy",
        "log(y_size) ~ log(z, 2) + log(age, base = 10) + sqrt(z) + exp(x) + log1p(m_count)",
        "scale(y) ~ scale(gappy) + scale(x, scale = FALSE) + scale(z, center = FALSE)",
        "y ~ x + offset(log(z)) + offset(age / 10)",
        "y ~ pre.score * `net income` + log(`net income`)",
        "y ~ (t + x + site)^2 - x:site",
        "y ~ site / x + z %in% kind",
        "y ~ site + x - 1",
        "y ~ 0 + x + t:z",
        "y ~ x + gappy - gappy",
        "y ~ I(gappy > 0 | x > 0) + I((x > 0) + (z > 2)) + I(!urban & age >= 40)",
        "y ~ ifelse(is.na(gappy), 0, gappy) + is.na(gappy) + ifelse(site == 'east', 'a', 'b')",
        "y ~ as.numeric(grade) + I(site %in% c('north', 'east')) + I(school %in% 2:5)",
        "y ~ cut(age, c(20, 30, 50, 70)) + pmax(x, 0) + I((z - mean(z)) / sd(z)) + I(age %/% 7)",
        "y ~ factor(ifelse(is.na(gappy), 9, t)) + gappy",
        "y + x ~ t",
        "urban ~ x",
        "y > 0 ~ x",
        "y ~ x %in% (z + t) + (age + w) / (m + t)",
        "y ~ x + -1",
        "y ~ z + (x - 1)",
        "y ~ (x + z + 0)^2 + t:(w - 1)",
        "y ~ -z + 0 + x - -1",
        "y ~ y + x + offset(z) + offset(z)",
        "y ~ t:urban + t:site + x:kind",
        "y ~ I(school %in% c(1:3, 7)) + I(school %in% (1:3 * 2)) + cut(z, c(0, 2:4))",
        "y ~ ifelse(t == '1', x, z) + ifelse(factor(school) %in% c('1', 2), x, z)",
        "y ~ ifelse(urban == 'TRUE', x, z) + I(urban %in% 1)",
        "y ~ I(site > 'north') + I(grade >= 'mid') + I(ifelse(t, 'a', 'b') != kind)",
        "y ~ round(age / 20, 1) + round(-age / 2) + round(age, -1) + floor(log(10^t * 100, 10))",
        "y ~ factor(t / 1, levels = c('1', '0')) + relevel(factor(urban), 'TRUE')",
        "y ~ as.numeric(as.factor(kind)):x + I(z / max(gappy, na.rm = TRUE) - min(x))",
    ],
)
def test_lm_has_rs_coefficients_and_fitted_values(r, formula):
    fit = models.lm(formula, D)
    assert_as_in_r(r, f"lm({formula}, d)", fit.fittedvalues, fit.params)


def test_single_precision_columns_are_computed_in_double():
    rows = D.assign(year=(1990 + D["age"] / 3).astype("float32"))
    narrow, wide = (
        models.lm("y ~ year + I(year^2)", d) for d in (rows, rows.astype({"year": float}))
    )
    assert_allclose(narrow.fittedvalues, wide.fittedvalues, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [
        ("cbind(m_count, y_count + 1) ~ x", "quasibinomial", "w"),
        ("y_count ~ x", "quasipoisson", "m_count"),
        ("y_size ~ x", "Gamma", "m_count"),
        ("y ~ x", "gaussian", "m_count"),
    ],
)
def test_standard_errors_count_trials_and_not_rows_of_no_weight(r, formula, family, weights):
    fitter = models.lm if family == "gaussian" else partial(models.glm, family=family)
    call = f"glm({formula}, {family}, d, weights = {weights}, epsilon = 1e-15)"
    oracle = lambda: reference.session.R["oracle_errors"](r_data(), call)  # noqa: E731
    expected = r._answer(["errors", call], oracle)["errors"]
    assert_allclose(fitter(formula, D, weights=weights).bse, expected, rtol=1e-6)


def test_a_dot_is_every_other_column(r):
    fit = models.lm("log(y_size) ~ . - z + x:t", D[["x", "y_size", "net income", "z", "t", "site"]])
    call = "lm(log(y_size) ~ . - z + x:t, d[c('x', 'y_size', 'net income', 'z', 't', 'site')])"
    assert_as_in_r(r, call, fit.fittedvalues, fit.params)


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [
        ("answer ~ t + gappy", "binomial", None),
        ("rating ~ t + x", "binomial(link = 'probit')", None),
        ("urban ~ t + x", "binomial('cloglog')", "w"),
        ("factor(arm) ~ x", "binomial(cauchit)", None),
        ("cbind(m_count, y_count + 1) ~ t + gappy", "binomial", None),
        ("y_count ~ t + gappy + offset(log(z))", "poisson()", "w"),
        ("y_count ~ t + x", "quasipoisson", None),
        ("y_size ~ t + x", "Gamma", "w"),
        ("y_size ~ t + x", "inverse.gaussian", None),
    ],
)
def test_glm_has_rs_coefficients_and_fitted_values(r, formula, family, weights):
    fit = models.glm(formula, D, family, weights=weights)
    call = f"glm({formula}, {family}, d, weights = {weights or 'NULL'}, epsilon = 1e-15)"
    assert_as_in_r(r, call, fit.fittedvalues, fit.params, 1e-6)


@pytest.mark.parametrize(
    ("formula", "method"),
    [
        ("rating ~ t + site + gappy + I(`net income` / 1000)", "logistic"),
        ("factor(pmin(m_count, 3)) ~ t + poly(x, 2) + offset(z / 4)", "probit"),
        ("rating ~ t + x", "cloglog"),
    ],
)
def test_polr_has_rs_probabilities(r, formula, method):
    fit = models.polr(formula, D, method=method)
    call = f"MASS::polr({formula}, d, method = '{method}', control = list(reltol = 1e-15))"
    assert_as_in_r(r, call, fit.predict()[:, 0], fit.params[: fit.model.k_vars], 1e-6)


def test_rq_is_at_the_exact_minimum(r):
    formula = "y ~ x + I(x^2) + log(z) + gappy"
    fit = models.rq(formula, D, 0.3)
    assert_as_in_r(r, f"quantreg::rq({formula}, 0.3, d)", fit.fittedvalues, fit.params, 1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        "(1 | school) + ns(x, 3) + gappy",
        "x + (1 + x | school) + site",
        "x + (x || school)",
        "log(z) + (1 | school) + (0 + x | school)",
        "(1 | kind) + x",
        "age + (age | school)",
        "pre.score + (1 + pre.score | site)",
    ],
)
def test_lmer_has_rs_fitted_values(r, terms):
    fit = models.lmer(f"y_school ~ t + {terms}", D)
    control = "lme4::lmerControl(optimizer = 'bobyqa', optCtrl = list(rhoend = 1e-10))"
    call = f"lme4::lmer(y_school ~ t + {terms}, d, control = {control})"
    assert_as_in_r(r, call, fit.fittedvalues, fit.fe_params, 1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y_school > 0 ~ t + log(z) + pre.score + kind + gappy + (1 | school)", "binomial"),
        ("round(exp(y_school / 2)) ~ t + poly(x, 2) + offset(log(z)) + (1 | school)", "poisson"),
        ("y_binary ~ t + x + I(x^2) + site + (1 | school)", "binomial"),
    ],
)
def test_glmer_has_rs_fitted_values(r, formula, family):
    fit = models.glmer(formula, D, family)
    assert_as_in_r(r, f"lme4::glmer({formula}, d, {family})", fit.fitted(), tolerance=2e-3)


def test_the_other_fitters_take_rs_formulas(r):
    formula = "Surv(y_size, y_binary + 1) ~ t + I(age^2) + scale(pre.score) + gappy + site"
    fit = models.survreg(formula, D)
    call = f"survival::survreg({formula}, d)"
    assert_as_in_r(r, call, fit.predict(which="linear"), fit.params[:-1], 1e-6)
    rows = D.assign(floored=D["y"].clip(0), square=D["age"] ** 2.0, logged=np.log(D["net income"]))
    for fitter, response, options in [
        (models.tobit, "floored", {}),
        (models.two_part, "floored", {}),
        (models.aalen, "y_size", {"event": "y_binary"}),
    ]:
        ours = fitter(f"{response} ~ const(t) + I(age^2) + log(`net income`)", rows, **options)
        stored = fitter(f"{response} ~ t + square + logged", rows, **options)
        assert_allclose(ours.params, stored.params, rtol=1e-6)


def test_patsy_formulas_keep_their_names_and_values():
    def halved(values):
        return values / 2

    limits = [40]  # noqa: F841
    formula = (
        "y ~ np.log(z) + I(x**2) + C(site, Treatment('north')) + Q(\"net income\") + halved(m)"
        " + center(w) + I(age > limits[0]) + bs(Q('pre.score'), df=4) + grade + urban.astype(int)"
        " + w:np.log(z)"
    )
    ours, theirs = models.tobit(formula, D, lower=-np.inf).params[:-1], smf.ols(formula, D).fit()
    pd.testing.assert_series_equal(ours, theirs.params, rtol=1e-6)


@given(st.text(min_size=1, max_size=8), st.text(max_size=8))
def test_any_name_and_any_label_stay_data(name, label):
    rows = pd.DataFrame({"y": D["y"], name + "'": D["x"], "g": D["t"].map({0: label, 1: "other"})})
    escaped = re.sub(r"([`\\])", r"\\\1", name + "'")
    fit = models.lm(f"y ~ I(`{escaped}`^2) + I(g == {label!r})", rows)
    assert_allclose(fit.fittedvalues, smf.ols("y ~ I(x**2) + t", D).fit().fittedvalues)


@pytest.mark.parametrize("name", ["log", "I", "Q", "scale", "lambda", "T", "exit('no') ~ 1"])
def test_a_column_may_be_named_like_anything(name):
    rows = D.rename(columns={"z": name})
    fit = models.lm(f"m ~ t + log(`{name}`) + I(scale(pre.score)^2)", rows)
    plain = models.lm("m ~ t + log(z) + I(scale(pre.score)^2)", D)
    assert_allclose(fit.params, plain.params)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.set_axis(["same"] * len(d)),
        pl.from_pandas,
        lambda d: d.to_dict("list"),
    ],
)
def test_any_kind_of_frame_gives_the_same_analysis(convert):
    def run(rows):
        terms = "arm + site + urban + log(age) + I(gappy > 0) + ns(z, 2)"
        model_m = models.lm(f"m ~ {terms}", rows, weights="w")
        model_y = models.glm(f"y_binary ~ m + {terms}", rows, "binomial", weights="w")
        return mediate(model_m, model_y, treat="arm", sims=20, rng=1).draws

    rows = D.select_dtypes(exclude="category")
    assert_allclose(run(convert(rows)), run(rows), rtol=1e-4, atol=1e-7)


def test_fits_pickle_and_predict_with_the_fitted_bases():
    fit = models.lm("y ~ poly(x, 2) + ns(z, 3) + scale(age) + factor(t) + grade + kind + gappy", D)
    rows = D.dropna().head(2)
    for own in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(own.predict(rows), fit.fittedvalues[rows.index])


def test_mediate_sets_variables_inside_rs_functions():
    ours = (
        models.lm("log(m_size) ~ factor(t) + scale(x)", D),
        models.glm("answer ~ factor(t) + poly(log(m_size), 2) + pre.score", D, "binomial"),
    )
    theirs = (
        smf.ols("np.log(m_size) ~ t + x", D).fit(),
        smf.logit("y_binary ~ t + np.log(m_size) + I(np.log(m_size)**2) + Q('pre.score')", D).fit(),
    )
    found, expected = (mediate(*fits, treat="t", boot=True, sims=5) for fits in (ours, theirs))
    assert_allclose(found.tidy()["estimate"], expected.tidy()["estimate"], rtol=1e-4)
    assert found.units == "probability that answer is no"


@pytest.mark.parametrize(
    ("fitter", "formula"),
    [
        (models.polr, "rating ~ t + {} + site"),
        (models.rq, "y ~ t + {} + x"),
        (models.lmer, "y_school ~ t + {} + (1 + x | school)"),
        (models.glmer, "urban ~ t + {} + (1 | school)"),
    ],
)
def test_every_fitter_follows_a_transformed_mediator(fitter, formula):
    rows = D.assign(logged=np.log(D["m_size"]), urban=1 * (D["y_school"] > 0))
    found, expected = (
        mediate(
            models.lm(f"{m} ~ t", rows), fitter(formula.format(m), rows), treat="t", sims=50, rng=1
        ).tidy()["estimate"]
        for m in ("log(m_size)", "logged")
    )
    assert_allclose(found, expected, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("fitter", "formula", "message"),
    [
        (models.lm, "y ~ agee", "Did you mean 'age'"),
        (models.lm, "y ~ nonesuch(x)", "not known"),
        (models.lm, "y ~ D$x", "neither R nor Python"),
        (models.lm, "y ~ net income", "not a column"),
        (models.lm, "y ~ log(x", "brackets"),
        (models.lm, "y ~ x +", "cannot be read"),
        (models.lm, "y ~ x + 2", "cannot be read"),
        (models.lm, "y ~ 1 * x", "cannot be read"),
        (models.lm, "y ~ (x + z)^t", "whole number"),
        (models.lm, "y ~ x:t + t:site", "Add t,"),
        (models.lm, "y ~ site:x + site:kind", "Add site,"),
        (models.lm, "y ~ I(x > mean(x, 0.3))", "cannot be evaluated"),
        (models.lm, "y ~ I(kind > 'a')", "only if it is ordered"),
        (models.lm, "y ~ cut(age, c(0, 30, 50, 90), c('a', 'b'))", "one label for each"),
        (partial(models.glm, family="binomial"), "cbind(t, m_count) ~ x", "no trials"),
        (models.lm, "~ x", "needs a response"),
        (models.lm, "site ~ x", "must be numeric"),
        (models.lm, "y ~ log(m_count)", "infinite"),
        (models.lm, "y ~ x + I(2 * x)", "aliased"),
        (models.lm, "y ~ x * offset(z)", "on its own"),
        (models.lm, "y ~ poly(x, z)", "one column"),
        (models.lm, "y ~ I(age^2 + D['x'])", r"Write \*\*"),
        (models.lm, "y ~ x + (1 | school)", "lmer"),
        (models.lmer, "y ~ x", "needs a random term"),
        (models.lmer, "y ~ x + (1 | school) + (1 | site)", "several grouping"),
        (models.lmer, "y ~ x + (1 | school / site)", "several grouping"),
        (models.rq, "y ~ x + offset(z)", "no offset"),
    ],
)
def test_a_formula_that_cannot_be_fitted_says_why(fitter, formula, message):
    with pytest.raises(MediationError, match=message):
        fitter(formula, D)


@pytest.mark.parametrize("formula", ["y ~ t + m + I(age^2)", "I(y_count^2) ~ t + m"])
def test_mediate_catches_a_caret_in_a_statsmodels_fit(formula):
    with pytest.raises(ModelError, match="not a power"):
        mediate(smf.ols("m ~ t", D).fit(), smf.ols(formula, D).fit(), treat="t")


def test_an_exclusive_or_of_truth_values_is_left_alone():
    model_m = smf.ols("m ~ t", D).fit()
    found, expected = (
        mediate(model_m, smf.ols(f"y ~ t + m + I(urban {op} (x > 0))", D).fit(), treat="t", rng=1)
        for op in ("^", "!=")
    )
    assert found.d0 == expected.d0


def test_glm_is_the_function_beside_its_subpackage():
    from pymediate.models.exponential import families
    from pymediate.models.exponential.fit import GlmFit

    assert callable(pymediate.models.glm)
    assert families.Binomial.name == "binomial"
    assert GlmFit.__module__ == "pymediate.models.exponential.fit"


def test_a_long_sum_is_fitted_or_refused_by_name():
    items = pd.DataFrame(np.random.default_rng(0).random((50, 400))).add_prefix("x")
    names = list(items.columns[1:])
    fit = models.lm(f"x0 ~ I({' + '.join(names[:101])})", items)
    np.testing.assert_allclose(fit.model.exog[:, 1], items[names[:101]].sum(axis=1))
    with pytest.raises(ModelError, match="over 100 operations"):
        models.lm(f"x0 ~ I({' + '.join(names)})", items)


@pytest.mark.parametrize(
    ("fitter", "response"),
    [(models.lm, "y"), (partial(models.glm, family="poisson"), "y_count"), (models.polr, "t")],
)
def test_new_rows_need_their_offset(fitter, response):
    fit = fitter(f"{response} ~ x + offset(z / 4)", D)
    with pytest.raises(MediationError, match="Pass its values as offset="):
        fit.predict(D)
    assert_allclose(fit.predict(D, offset=D["z"].to_numpy() / 4), fit.predict())
    if fitter is not models.polr:
        fit = pickle.loads(pickle.dumps(fit))
        assert_allclose(fit.get_prediction().predicted_mean, fit.fittedvalues)
