"""R's fits in mediate(), and frames and results in both directions. These need live R."""

import pickle
import re
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import ArgumentError, DataError, ModelError, mediate, mediate_tsls, medsens, models
from pymediate.r import designs, from_r, to_r
from r_reference import session
from r_reference.reference import data
from tests.support import assert_same, estimates, linear_pair, plug_in, problem_of, simulate

D = simulate(300).assign(
    grade=lambda d: pd.cut(d.y, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"]),
    arm=lambda d: pd.Categorical.from_codes(d.t, ["usual", "new"]),
    u=lambda d: 1 - d.t,
    time=lambda d: np.exp(d.y / 2),
    seen=lambda d: d.w < 2.4,
    z=lambda d: d.w.mask(d.index % 17 == 0),
)
FRAMES = session.R["list"](d=to_r(D), grouped=to_r(data("multilevel")))
M = smf.ols("m ~ t + x", D).fit()


def in_r(code, **objects):
    """Evaluate code among the frames and some objects, and not in R's workspace."""
    home = session.R["list2env"](session.R["c"](FRAMES, session.R["list"](**objects)))
    return session.R["eval"](session.R["parse"](text=code), home)


def fitted(code):
    return from_r(in_r(code))


def glm(formula, family, **options):
    return smf.glm(formula, D, family=family, **options).fit(tol=1e-12)


TWINS = {
    "lm(y ~ t * m + x, d)": lambda: smf.ols("y ~ t * m + x", D).fit(),
    "lm(y ~ t + m + I(m^2) + g, d)": lambda: smf.ols("y ~ t + m + I(m**2) + g", D).fit(),
    "with(d, lm(y ~ t + m + log(w)))": lambda: smf.ols("y ~ t + m + np.log(w)", D).fit(),
    "glm(factor(yb) ~ t + m, binomial('probit'), d)": lambda: smf.probit("yb ~ t + m", D).fit(
        disp=0
    ),
    "glm(y > 0 ~ t + m, binomial, d)": lambda: glm(
        "I(1 * (y > 0)) ~ t + m", sm.families.Binomial()
    ),
    "glm(cbind(yc, mc + 1) ~ t + m, binomial, d)": lambda: glm(
        "yc + I(mc + 1) ~ t + m", sm.families.Binomial()
    ),
    "glm(yc ~ t + m + offset(log(w)), poisson, d)": lambda: glm(
        "yc ~ t + m", sm.families.Poisson(), exposure=D.w
    ),
    "glm(yc ~ t + m, quasipoisson, d)": lambda: smf.glm(
        "yc ~ t + m", D, family=sm.families.Poisson()
    ).fit(scale="X2"),
    "glm(time ~ t + m, Gamma('log'), d)": lambda: glm(
        "time ~ t + m", sm.families.Gamma(sm.families.links.Log())
    ),
    "MASS::glm.nb(I(yc^2) ~ t + m, d)": lambda: smf.negativebinomial("I(yc**2) ~ t + m", D).fit(
        disp=0
    ),
    "MASS::polr(grade ~ t + m + x, d)": lambda: OrderedModel.from_formula(
        "grade ~ t + m + x", D, distr="logit"
    ).fit(method="bfgs", disp=0),
    "survival::survreg(survival::Surv(time, seen) ~ t + m, d)": lambda: models.survreg(
        "time ~ t + m", D, event="seen"
    ),
    "quantreg::rq(y ~ t + m + x, 0.71, d)": lambda: smf.quantreg("y ~ t + m + x", D).fit(0.71),
}


@pytest.mark.parametrize("code", TWINS)
def test_an_outcome_from_r_gives_what_its_python_twin_gives(code):
    model_m, ours, theirs = fitted("lm(m ~ t + x, d)"), TWINS[code](), fitted(code)
    assert_same(plug_in(model_m, theirs), plug_in(M, ours), 2e-3)
    # The order of the columns decides the draws, so their covariance is compared by its size.
    first, second = (problem_of(M, fit).covariance_root() for fit in (ours, theirs))
    np.testing.assert_allclose(np.linalg.norm(first), np.linalg.norm(second), rtol=2e-3)


@pytest.mark.parametrize(
    ("code", "twin", "outcome"),
    [
        ("lm(log(mp) ~ t + x, d)", lambda: smf.ols("np.log(mp) ~ t + x", D).fit(), "mp"),
        ("glm(mb ~ t + x, binomial, d)", lambda: smf.logit("mb ~ t + x", D).fit(disp=0), "mb"),
        ("glm(mc ~ t + x, poisson, d)", lambda: smf.poisson("mc ~ t + x", D).fit(disp=0), "mc"),
        ("quantreg::rq(m ~ t + x, data = d)", lambda: smf.quantreg("m ~ t + x", D).fit(), "m"),
        ("survival::survreg(survival::Surv(mp) ~ t, d)", lambda: models.survreg("mp ~ t", D), "mp"),
        (
            "MASS::polr(grade ~ t + x, d, method = 'probit')",
            lambda: OrderedModel.from_formula("grade ~ t + x", D).fit(method="bfgs", disp=0),
            "grade",
        ),
    ],
)
def test_a_mediator_from_r_gives_what_its_python_twin_gives(code, twin, outcome):
    formula = f"yc ~ t + {outcome} + x"
    theirs = plug_in(fitted(code), fitted(f"lm({formula}, d)"), sims=8)
    assert_same(theirs, plug_in(twin(), smf.ols(formula, D).fit(), sims=8), 2e-3)


BY_PREDICT = """
m <- seq(-5, 5, 0.5)
share <- dnorm(m)
rows <- d[rep(seq_len(nrow(d)), each = length(m)), ]
mean_at <- function(own, governing) {
  at <- function(to) transform(rows, t = to, u = 1 - to, arm = sort(unique(d$arm))[to + 1])
  rows <- at(own)
  rows$m <- predict(model_m, at(governing)) + sigma(model_m) * m
  weighted.mean(predict(model_y, rows, type = "response"), rep(share, nrow(d)))
}
y00 <- mean_at(0, 0)
c(mean_at(0, 1) - y00, mean_at(1, 0) - y00)
"""


@pytest.mark.parametrize(
    ("treat", "code"),
    [
        ("t", "lm(y ~ t * poly(m, 2) + scale(x) + ordered(g), d)"),
        ("t", "lm(y ~ 0 + g:m + factor(t) + t:x, d, offset = w)"),
        ("t", "glm(yb ~ factor(t, 1:0) * splines::ns(m, 3) + cut(x, 3), binomial, d)"),
        ("arm", "lm(y ~ arm * g * m, d, contrasts = list(arm = 'contr.sum', g = contr.helmert))"),
        ("t", "mgcv::gam(y ~ t + s(m, bs = 'cr') + s(x, fx = TRUE, k = 4), data = d)"),
        ("t", "mgcv::gam(y ~ t + s(m, by = t, k = 5) + s(m, by = u, k = 5, sp = 1), data = d)"),
        ("arm", "mgcv::gam(yb ~ arm + s(m, by = arm, k = 5), binomial, d, method = 'REML')"),
        ("t", "mgcv::gam(y ~ t + te(m, x, k = 3), data = d)"),
    ],
)
def test_effects_equal_sums_of_r_s_own_predictions(treat, code):
    model_m, model_y = in_r(f"lm(m ~ {treat} + x, d)"), in_r(code)
    result = plug_in(from_r(model_m), from_r(model_y), treat, sims=8)
    expected = in_r(BY_PREDICT, model_m=model_m, model_y=model_y)
    np.testing.assert_allclose([result.d0, result.z0], list(expected), atol=1e-3)


def test_a_gam_keeps_mgcv_s_covariance():
    fit = in_r("mgcv::gam(y ~ t + s(m) + s(x), data = d)")
    setup = problem_of(M, from_r(fit))
    root = setup.problem.outcome.covariance_root("model", setup.uncertainty.sample)
    np.testing.assert_allclose(root @ root.T, np.array(in_r("vcov(fit)", fit=fit)), atol=1e-6)


@pytest.mark.parametrize("method", ["logistic", "probit", "cloglog", "loglog"])
def test_an_ordered_fit_gives_r_s_probabilities_in_level_order(method):
    fit = in_r(f"MASS::polr(grade ~ t + mb, d, method = '{method}')")
    result = plug_in(fitted("glm(mb ~ t, binomial, d)"), from_r(fit), sims=8)
    shares = np.array(in_r("predict(fit, data.frame(t = 0, mb = 0:1), type = 'probs')", fit=fit))
    shift = np.diff(D.groupby("t").mb.mean())
    assert result.categories == ("low", "mid", "high")
    np.testing.assert_allclose(result.d0, shift * (shares[1] - shares[0]), atol=1e-4)


@pytest.mark.parametrize("method", ["quasi-bayes", "bootstrap"])
def test_mixed_models_give_what_their_python_twins_give(method):
    frame, options = data("multilevel"), {"treat": "t", "method": method, "sims": 40, "rng": 0}
    theirs = [
        fitted("lme4::lmer(m ~ t + x + (1 + t | g), grouped)"),
        fitted("lme4::glmer(event ~ t + m + (1 | g), grouped, binomial)"),
    ]
    ours = [
        smf.mixedlm("m ~ t + x", frame, groups="g", re_formula="1 + t").fit(),
        models.glmer("event ~ t + m + (1 | g)", frame),
    ]
    first, second = (mediate(*fits, **options) for fits in (theirs, ours))
    assert_same(first, second, 0.02)
    if method == "quasi-bayes":
        assert first.tidy(by="group")["group"].equals(second.tidy(by="group")["group"])


def test_uncorrelated_random_slopes_give_each_group_s_coefficients():
    fit = in_r("lme4::lmer(y ~ t + m + (1 + m || g), grouped)")
    result = plug_in(fitted("lm(m ~ t, grouped)"), from_r(fit), sims=8)
    slope = in_r("mean(coef(fit)$g$m[grouped$g]) * coef(lm(m ~ t, grouped))[2]", fit=fit)
    assert result.d0 == pytest.approx(slope[0], rel=1e-4)


def test_missing_rows_subsets_weights_and_clusters():
    rows, options = D[D.x > -1], {"dropobs": True, "cluster": "school"}
    theirs = [
        fitted("lm(m ~ t + x, d, subset = x > -1, weights = w)"),
        fitted("lm(y ~ t + m + log(z), d[d$x > -1, ], weights = w, na.action = na.exclude)"),
    ]
    ours = [smf.wls(f, rows, weights=rows.w).fit() for f in ("m ~ t + x", "y ~ t + m + np.log(z)")]
    assert_same(plug_in(*theirs, **options), plug_in(*ours, **options))
    with pytest.raises(DataError, match="different rows"):
        plug_in(*theirs)


def test_data_that_is_gone_or_has_changed():
    plain = fitted("fit <- lm(y ~ t + m + I(m^2), d); rm(d); fit")
    assert_same(plug_in(M, plain), plug_in(M, smf.ols("y ~ t + m + I(m**2)", D).fit()))
    stale = in_r("fit <- lm(y ~ t + exp(m), d); d$m <- rev(d$m); fit")
    with pytest.raises(ModelError, match="Pass that data frame"):
        from_r(stale)
    assert from_r(stale, data=D).nobs == len(D)


def test_follow_up_analyses_take_fits_from_r():
    formulas = "m ~ t * x", "y ~ t * m + x"
    ours, theirs = linear_pair(D, *formulas), [fitted(f"lm({f}, d)") for f in formulas]
    tables = [medsens(mediate(*fits, treat="t", rng=0)).tidy() for fits in (ours, theirs)]
    pd.testing.assert_frame_equal(*tables)
    formulas = "m ~ t + x", "y ~ t + m"
    ours, theirs = linear_pair(D, *formulas), [fitted(f"lm({f}, d)") for f in formulas]
    pd.testing.assert_frame_equal(*(mediate_tsls(*fits, "t").tidy() for fits in (ours, theirs)))


def test_r_is_called_on_the_main_thread_only(monkeypatch):
    threads, call = set(), designs.call
    monkeypatch.setattr(designs, "call", lambda *a: threads.add(threading.get_ident()) or call(*a))
    fits = M, fitted("glm(yb ~ t * poly(m, 2), binomial, d)")
    assert_same(plug_in(*fits, sims=200, n_jobs=2), plug_in(*fits, sims=200, n_jobs=1), 1e-9)
    mediate(*fits, treat="t", n_jobs=2)
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("MASS::rlm(y ~ t + m, d)", "class 'rlm'"),
        ("lm(y ~ t + m + x + I(2 * x), d)", "aliased"),
        ("glm(y ~ t + m, quasi, d)", "family 'quasi'"),
        ("quantreg::rq(y ~ t + m, data = d, weights = w)", "weights"),
        ("lme4::lmer(y ~ t + m + (1 | g) + (1 | school), d)", "several grouping"),
        ("survival::survreg(survival::Surv(time) ~ t + m, d, scale = 1)", "fixed scale"),
        ("lm(y ~ t + I(m - mean(m)), d)", "depends on other rows"),
        ("lm(y ~ t + m + d$t:x, d)", "outside the frame"),
        ("lm(y ~ t + m + offset(t / 2), d)", r"offset\(\)"),
        ("mgcv::gam(y ~ s(m, by = t) + s(m, by = u), data = d)", "computed from"),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(code, message):
    with pytest.raises(ModelError, match=message):
        plug_in(M, fitted(code))


def test_objects_on_the_wrong_side_are_named():
    with pytest.raises(ModelError, match="from_r"):
        plug_in(M, in_r("lm(y ~ t + m, d)"))
    with pytest.raises(ArgumentError, match="takes an R object"):
        from_r(M)
    with pytest.raises(ArgumentError, match="takes a result"):
        to_r(M)


def test_names_like_r_calls_stay_names():
    names = {"t": 'stop("t")', "m": "m é", "y": "y; stop()"}
    frame = to_r(D.rename(columns=names))
    model_m = from_r(in_r('lm(`m é` ~ `stop("t")` + x, frame)', frame=frame))
    model_y = from_r(in_r('lm(`y; stop()` ~ `stop("t")` * I(`m é`^2), frame)', frame=frame))
    result = plug_in(model_m, model_y, names["t"])
    assert_same(result, plug_in(*linear_pair(D, formula_y="y ~ t * I(m**2)")))
    assert to_r(result).rx2("treat")[0] == names["t"]


def test_frames_keep_their_levels_and_gaps():
    frame = from_r(
        in_r(
            """data.frame(i = c(1L, NA), b = c(NA, TRUE), x = c(NA, 0.5), s = c("NA", NA),
            f = factor(c(NA, "b"), c("z", "b")), o = ordered(c("hi", "lo"), c("lo", "hi")),
            day = as.Date(c("2020-02-03", NA)))"""
        )
    )
    assert frame.isna().sum().tolist() == [1, 1, 1, 1, 1, 0, 1]
    assert frame.f.cat.categories.tolist() == ["z", "b"]
    assert ((frame.o > "lo")[0], frame.s[0], frame.day[0]) == (
        True,
        "NA",
        pd.Timestamp("2020-02-03"),
    )
    pd.testing.assert_frame_equal(from_r(to_r(frame)), frame)
    other = to_r(
        pl.DataFrame({"b": [True, None], "e": pl.Series(["a", None], dtype=pl.Enum("za"))})
    )
    assert in_r("is.logical(x$b) && anyNA(x$b) && levels(x$e)[1] == 'z'", x=other)[0]


TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=5)


@given(st.lists(TEXT, min_size=1, unique=True, max_size=4), TEXT, st.data())
def test_any_labels_survive_a_round_trip(levels, name, choices):
    values = choices.draw(st.lists(st.sampled_from([*levels, None]), min_size=1, max_size=6))
    frame = pd.DataFrame({name: pd.Categorical(values, levels, ordered=True)})
    pd.testing.assert_frame_equal(from_r(to_r(frame)), frame, check_index_type=False)


def shown(result):
    text = in_r("pdf(NULL); plot(x); dev.off(); capture.output(summary(x))", x=to_r(result))
    return "\n".join(text)


@pytest.mark.parametrize("formula", ["y ~ t + m", "y ~ t * m", "y ~ t + m + I(t * m)"])
def test_r_summarizes_plots_and_tests_a_result(formula):
    result = mediate(*linear_pair(D, formula_y=formula), treat="t", conf_level=0.9, rng=0)
    text = shown(pickle.loads(pickle.dumps(result)))
    assert ("ACME (treated)" in text) == result.interaction
    total = [float(x) for x in re.search(r"Total Effect(.*)", text)[1].split()[:3]]
    np.testing.assert_allclose(total, [estimates(result)[-1], *result.tau_ci], atol=1e-4)
    if result.interaction:
        interval = in_r("mediation::test.TMint(x)$conf.int", x=to_r(result))
        expected = np.quantile(result.d1_sims - result.d0_sims, [0.05, 0.95])
        np.testing.assert_allclose(list(interval), expected)


def test_r_labels_an_ordered_outcome_in_level_order():
    result = mediate(M, fitted("MASS::polr(grade ~ t * m, d)"), treat="t", rng=0)
    text = shown(result)
    assert re.search(r"1: low.*2: mid.*3: high", text)
    total = [float(x) for x in re.search(r"Total Effect(.*)", text)[1].split()]
    np.testing.assert_allclose(total, result.tau_coef, atol=1e-3)
    statistic = in_r("mediation::test.TMint(x)$statistic", x=to_r(result))
    np.testing.assert_allclose(list(statistic), result.d1 - result.d0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scale": "ratio"}, "for differences"), ({"method": "delta"}, "delta")],
)
def test_what_r_would_mislabel_is_not_handed_over(options, message):
    result = mediate(M, smf.logit("yb ~ t + m", D).fit(disp=0), treat="t", rng=0, **options)
    with pytest.raises(ArgumentError, match=message):
        to_r(result)
