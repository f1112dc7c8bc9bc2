"""Bad input gets one error that names the cause."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf

from pymediate import ArgumentError, DataError, EstimationError, ModelError, mediate
from tests.kinds import LOGIT, OLS, POISSON, PROBIT, glm
from tests.support import linear_pair, needs_statsmodels_15, simulate

pytestmark = pytest.mark.filterwarnings("ignore")

DATA = simulate(200)
M, Y = linear_pair(DATA, "m ~ t + x", "y ~ t + m + x + g")


def refused(error, match, model_m=M, model_y=Y, **arguments):
    with pytest.raises(error, match=match):
        mediate(model_m, model_y, **{"treat": "t", "sims": 50, "rng": 0} | arguments)


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({"treat": "T"}, "Did you mean 't'"),
        ({"treat": "school"}, "not a column that the formulas use"),
        ({"treat": DATA["t"]}, "column's name"),
        ({"treat": "m"}, "is the mediator"),
        ({"mediator": "mm"}, "Did you mean 'm'"),
        ({"mediators": ["x"]}, "the response of model_m is 'm'"),
        ({"mediators": ["m", "x"]}, "pass a model of 'x'"),
        ({"mediators": "m", "mediator": "x"}, "contradicts"),
        *[
            ({"sims": sims}, "from 2 to 1,000,000")
            for sims in (0, 1, -5, 10.5, 10**9, "100", None, np.nan, True)
        ],
        *[({"conf_level": level}, "between 0 and 1") for level in (95, 0, 1, np.nan, "0.9")],
        ({"method": "boostrap"}, "Did you mean 'bootstrap'"),
        ({"method": "bootstrap", "boot": False}, "contradicts"),
        ({"boot": "False"}, "True or False"),
        ({"boot_ci_type": "bca"}, "needs resamples"),
        ({"boot_ci_type": "normal", "boot": True}, "'perc', 'bca'"),
        ({"target": "pop"}, "'population', 'sample'"),
        ({"scale": "odds"}, "not supported"),
        ({"time": 3}, "duration"),
        ({"group_out": "school"}, "multilevel"),
        ({"robust_se": "HC9"}, "'HC0', 'HC1'"),
        ({"robust_se": True, "cluster": "school"}, "not both"),
        ({"cluster": "shcool"}, "Did you mean 'school'"),
        ({"cluster": np.arange(7)}, "7 labels"),
        ({"cluster": DATA[["g", "school"]]}, "one vector"),
        ({"control_value": 1, "treat_value": 1}, "both 1"),
        ({"treat_value": "yes"}, "one finite number"),
        ({"treat_value": np.nan}, "one finite number"),
        ({"covariates": ["x"]}, "dict of values"),
        ({"covariates": {"X": 1}}, "Did you mean 'x'"),
        ({"covariates": {"m": 1}}, "is the mediator"),
        ({"covariates": {"t": 1}}, "is the treatment"),
        ({"covariates": {"g": "A"}}, "Did you mean 'a'"),
        ({"covariates": {"x": [1, 2]}}, "one finite number"),
        ({"rng": -1}, "rng must be"),
        ({"rng": "seed"}, "rng must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments(arguments, match):
    refused(ArgumentError, match, **arguments)


@pytest.mark.parametrize(
    ("make", "match"),
    [
        (lambda: smf.ols("y ~ t + m", DATA), "has not been fitted"),
        (lambda: "y ~ t + m", "must be a fitted statsmodels"),
        (lambda: DATA, "must be a fitted statsmodels"),
        (lambda: sm.OLS(DATA["y"], DATA[["t", "m"]]).fit(), "fitted from arrays"),
        (lambda: smf.rlm("y ~ t + m", DATA).fit(), "RLM model"),
        (lambda: smf.gls("y ~ t + m", DATA).fit(), "GLS model"),
        (lambda: smf.gee("y ~ t + m", "school", DATA).fit(), "GEE model"),
        (lambda: smf.glm("yc ~ t + m", DATA, family=sm.families.Tweedie()).fit(), "Tweedie"),
        (lambda: smf.ols("y ~ t + m", DATA).fit_regularized(alpha=0.1), "regularized"),
        (lambda: smf.logit("yb ~ t + m", DATA).fit_regularized(alpha=1, disp=0), "regularized"),
        (lambda: smf.glm("y ~ t + m", DATA).fit_constrained("t = m"), "constrained"),
        (lambda: smf.logit("yb ~ t + m", DATA).fit(maxiter=1, disp=0), "did not converge"),
        (
            lambda: smf.glm("yc ~ t + m", DATA, family=sm.families.Poisson()).fit(maxiter=1),
            "did not converge",
        ),
        (
            lambda: smf.logit("yb ~ t + m", DATA).fit(method="bfgs", gtol=0.05, disp=0),
            "did not converge",
        ),
        (lambda: glm("binomial", "logit").fit("I(yb + 1) ~ t + m", DATA), "from 0 to 1"),
        (lambda: OLS.fit("y ~ t + m", DATA.assign(y=2.0)), "is constant"),
        (lambda: OLS.fit("y ~ t + m + y", DATA), "its own response"),
        (lambda: OLS.fit("y ~ t + x", DATA), "mediator 'm' is not in model_y"),
        (lambda: OLS.fit("y ~ m + x", DATA), "treatment 't' is not in model_y"),
        (lambda: OLS.fit("y ~ t + m + x + I(2 * x)", DATA), r"aliased.*I\(2 \* x\)"),
        (lambda: OLS.fit("y ~ t + m + one", DATA.assign(one=1)), "aliased.*'one'"),
        (lambda: OLS.fit("y ~ t + m + g + h", DATA.assign(h=DATA["g"])), "aliased.*h"),
        (lambda: smf.ols("y ~ t + m + g", DATA, drop_cols=["g[T.b]"]).fit(), "drop_cols"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_outcome_models(make, match):
    refused(ModelError, match, model_y=make())


def test_swapped_models():
    refused(ModelError, "swapped", Y, M)
    refused(ModelError, "swapped", Y, M, mediator="m")


def test_a_mediator_model_with_the_outcome_or_without_the_treatment():
    refused(ModelError, "uses 'y' as a predictor", OLS.fit("m ~ t + y", DATA))
    refused(ModelError, "'t' is not in model_m", OLS.fit("m ~ x", DATA))


@needs_statsmodels_15
def test_formulaic(monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    refused(ModelError, "formulaic", *linear_pair(DATA))


def test_removed_data():
    fit = smf.ols("y ~ t + m", DATA).fit()
    fit.remove_data()
    refused(DataError, "remove_data", model_y=fit)


@pytest.mark.parametrize(
    "term",
    [
        "I(t - t.mean()) + m",
        "t + I(m - np.mean(m))",
        "t + I(m / m.std())",
        "t + I(m > m.median())",
        "t + m.rank()",
        "t + m.cumsum()",
        "t + pd.qcut(m, 3)",
        "t + m + I(t * (x - x.mean()))",
        "t + m + I(DATA.m ** 2)",
        "t + m + m:DATA['t']",
        "t + m + I(m * outside)",
    ],
)
def test_terms_that_cannot_follow_a_counterfactual(term):
    outside = DATA["x"].to_numpy()  # noqa: F841
    refused(ModelError, "depends on other rows", model_y=smf.ols(f"y ~ {term}", DATA).fit())


@pytest.mark.parametrize(
    "stored",
    [
        "t * mp",
        "round(t * mp, 3)",
        "(t - 0.5) * (mp - mp.mean())",
        "t * x",
        "t * yb",
        "mp * (g == 'a')",
        "mp ** 2",
        "np.log(mp)",
        "np.log1p(mp)",
        "np.sqrt(mp)",
        "mp > 1",
        "pd.cut(mp, [0, 1, 2, 99], labels=['low', 'mid', 'high']).astype(str)",
    ],
)
@pytest.mark.parametrize(
    "treatment", [DATA["t"], DATA["t"].map({0: "no", 1: "yes"})], ids=["0/1", "text"]
)
def test_a_stored_term(stored, treatment):
    rows = DATA.assign(stored=eval(stored, {"np": np, "pd": pd}, dict(DATA)), t=treatment)
    fits = linear_pair(rows, "np.log(mp) ~ t + x", "y ~ t + mp + x + yb + g + stored")
    refused(ModelError, "the term stored was computed from", *fits)


def test_the_mediator_from_outside_the_frame_or_as_an_exposure():
    outside = DATA["t"] * DATA["m"]  # noqa: F841
    refused(ModelError, "outside was computed", model_y=smf.ols("y ~ t + m + outside", DATA).fit())
    refused(
        ModelError,
        "computed from 'm'",
        model_y=smf.ols("y ~ t + m + t:DATA.loc[:, 'm']", DATA).fit(),
    )
    model_y = POISSON.fit("yc ~ t + np.log(mp)", DATA, exposure=DATA["mp"])
    refused(ModelError, "the offset was computed", OLS.fit("np.log(mp) ~ t", DATA), model_y)


@pytest.mark.parametrize(
    "covariates",
    [
        {
            "t": DATA.school % 2,
            "x": np.take([5, 9, 2, 4], DATA.school % 4),
            "w": DATA.school % 4 // 2,
        },
        {"w": DATA.x + 1e-4 * DATA.w},
        {"m": DATA.m + 50 * DATA.yb, "w": DATA.yb},
        {"w": DATA.m.rank() == 200},
    ],
    ids=["four sites", "nearly collinear", "strata far apart", "one outlier"],
)
def test_covariates_that_only_look_stored(covariates):
    rows = DATA.assign(**covariates)
    assert np.isfinite(
        mediate(*linear_pair(rows, "m ~ t + x + w", "y ~ t + m + x + w"), treat="t").d0
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_statistic_that_the_treatment_can_hide(seed):
    rows = DATA.assign(k=np.random.default_rng(seed).geometric(0.3, len(DATA)))
    refused(ModelError, "other rows", OLS.fit("m ~ t + I(t * (k > k.median()))", rows))


def test_small_integers_that_overflowed():
    rows = DATA.assign(school=DATA["school"].astype("int8"))
    model_m = OLS.fit("m ~ t + I(school**2)", rows)
    refused(ModelError, "overflowed", model_m, covariates={"school": 30})


@pytest.mark.parametrize(
    "kind", [LOGIT, PROBIT, glm("binomial", "logit"), glm("binomial", "cloglog")], ids=str
)
@pytest.mark.parametrize("is_complete", [False, True])
def test_separation(kind, is_complete):
    rows = DATA.assign(yb=DATA["mb"] if is_complete else DATA["yb"] * (DATA["g"] != "c"))
    if kind.fitter == "glm":
        fit = smf.glm("yb ~ t + m + g", rows, family=kind.fit("yb ~ 1", rows).family).fit()
    else:
        fit = getattr(smf, kind.fitter)("yb ~ t + m + g", rows).fit(
            method="bfgs", disp=0, maxiter=200
        )
    refused(ModelError, "separation", model_y=fit)


def test_a_poisson_category_of_zeros():
    rows = DATA.assign(yc=DATA["yc"] * (DATA["g"] != "c"))
    fit = smf.glm("yc ~ t + m + g", rows, family=sm.families.Poisson()).fit()
    refused(ModelError, "separation", model_y=fit)


def test_an_outlier_is_not_separation():
    rows = DATA.assign(x=DATA["x"].mask(DATA["yb"].cumsum().eq(1) & DATA["yb"].eq(1), 500))
    rows["x"] += rows["yb"]
    assert np.isfinite(
        mediate(OLS.fit("m ~ t", rows), LOGIT.fit("yb ~ t + m + x", rows), treat="t").d0
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows.__setitem__("x", rows["x"] * 2),
        lambda rows: rows.__setitem__("m", rows["m"] + 1e-6),
        lambda rows: rows.__setitem__("y", 0.0),
        lambda rows: rows.__setitem__("t", rows["t"].map({0: "no", 1: "yes"})),
        lambda rows: rows.__setitem__("g", rows["g"].str.upper()),
        lambda rows: rows.drop(columns="x", inplace=True),
        lambda rows: rows.drop(index=3, inplace=True),
        lambda rows: rows.sort_values("x", inplace=True),
    ],
)
def test_a_frame_edited_after_the_fit(edit):
    rows = DATA.copy()
    fits = linear_pair(rows, formula_y="y ~ t + m + x + g")
    rows["unrelated"] = 1
    mediate(*fits, treat="t", sims=10)
    edit(rows)
    refused(DataError, "has changed since it was fitted", *fits)


def test_different_rows_or_data():
    refused(DataError, "199 in common.*dropobs", model_y=linear_pair(DATA[1:])[1])
    other = linear_pair(simulate(200, seed=1))[1]
    refused(DataError, "has different values", model_y=other, dropobs=True)
    first, second = (rows.reset_index(drop=True) for rows in (DATA[1:], DATA[:-1]))
    refused(
        DataError, "different rows", linear_pair(first)[0], linear_pair(second)[1], dropobs=True
    )


def test_weights():
    refused(DataError, "different weights", model_y=OLS.fit("y ~ t + m", DATA, DATA["w"]))
    counted = [smf.glm(f, DATA, freq_weights=DATA["w"]).fit() for f in ("m ~ t", "y ~ t + m")]
    refused(DataError, "different freq_weights", model_y=counted[1])
    refused(DataError, "not whole numbers", *counted)


def test_clusters():
    refused(DataError, "missing in 1 of", cluster=DATA["school"].mask(DATA.index == 4))
    refused(DataError, "arm lies in a single", cluster=DATA["school"] * DATA["t"])
    shuffled = DATA.sample(frac=1, random_state=0)
    refused(
        ArgumentError,
        "unclear which rows",
        *linear_pair(shuffled),
        cluster=pd.Series(shuffled["school"].to_numpy()),
    )
    refused(ArgumentError, "one vector", cluster=DATA.groupby("school"))
    refused(DataError, "one cluster", cluster=np.ones(len(DATA)))
    by_school = smf.ols("m ~ t", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA["school"]})
    groups = pd.factorize(DATA["g"])[0]
    by_group = smf.ols("y ~ t + m", DATA).fit(cov_type="cluster", cov_kwds={"groups": groups})
    refused(ModelError, "clustered by different groups", by_school, by_group, boot=True)
    refused(ArgumentError, "would discard", by_school, robust_se=True)
    in_time = smf.ols("m ~ t", DATA).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
    refused(ModelError, "HAC covariance", in_time, boot=True)


def test_treatments_without_a_contrast():
    refused(ArgumentError, "3 levels: 'a', 'b', 'c'", OLS.fit("m ~ g", DATA), treat="g")
    doses = DATA.assign(t=DATA["school"] % 3 + 1)
    refused(ArgumentError, "3 levels: 1, 2, 3", *linear_pair(doses, "m ~ C(t)", "y ~ C(t) + m"))
    refused(ArgumentError, "same terms", *linear_pair(doses, "m ~ I(t > 2)", "y ~ I(t > 2) + m"))
    refused(ArgumentError, "undefined at", *linear_pair(doses, "m ~ np.log(t)", "y ~ t + m"))


def test_mediators_that_the_outcome_model_cannot_follow():
    refused(ModelError, "cannot be turned back", OLS.fit("np.clip(m, -1, 1) ~ t", DATA))
    refused(ModelError, "must be one column", OLS.fit("I(m - x) ~ t", DATA))
    refused(ModelError, "only classes", glm("binomial", "logit").fit("I(m > 0) ~ t", DATA))
    refused(ModelError, "as categories", *linear_pair(DATA, "mb ~ t", "y ~ t + C(mb)"))
    refused(ModelError, "has two values", *linear_pair(DATA, "mb ~ t", "y ~ t + I(mb > 0)"))
    refused(ModelError, "singles out", *linear_pair(DATA, "mc ~ t", "y ~ t + mc + I(mc == 0)"))
    refused(ModelError, "model_y is undefined", *linear_pair(DATA, "mp ~ t", "y ~ t + np.log(mp)"))
    shares = DATA.assign(m=DATA["w"] / 3)
    refused(ModelError, "two values", LOGIT.fit("m ~ t", shares), OLS.fit("y ~ t + m", shares))
    refused(
        ModelError, "quasi-Poisson", POISSON.fit("mp ~ t", DATA), LOGIT.fit("yb ~ t + mp", DATA)
    )


def test_means_that_do_not_exist():
    rng = np.random.default_rng(0)
    rows = DATA.assign(mp=np.exp(DATA["m"]))
    rows["yc"] = rng.poisson(np.exp(0.2 * rows["mp"]))
    fits = OLS.fit("np.log(mp) ~ t", rows), POISSON.fit("yc ~ t + mp", rows)
    refused(EstimationError, "does not settle", *fits)
    rows["y"] = rng.gamma(20, 1 / 20 / (0.02 + rows["mp"]))
    fits = OLS.fit("mp ~ t", rows), glm("Gamma", "inverse").fit("y ~ t + mp", rows)
    refused(ModelError, "gives no valid mean", *fits)
