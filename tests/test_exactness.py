"""The effects at the fitted parameters, against a brute-force sum of statsmodels' predictions."""

from itertools import product

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

from pymediate import mediate
from r_reference.reference import data
from tests.kinds import KINDS, LOGIT, OLS, ONE_OF_EACH, POISSON, formulas, glm
from tests.support import (
    assert_same,
    brute_force,
    contrast,
    estimates,
    linear_pair,
    plug_in,
    simulate,
    standard_errors,
)

DATA = simulate(150)


def assert_exact(result, expected, tolerance=1e-4):
    """`tolerance` is in standard errors. The promise is 0.01."""
    assert np.abs((estimates(result) - expected) / standard_errors(result)).max() < tolerance


@pytest.mark.parametrize(
    ("kind_m", "kind_y"),
    sorted({*product(KINDS, [OLS, LOGIT]), *product(ONE_OF_EACH[:3], KINDS)}, key=str)
    + list(product(ONE_OF_EACH[3:], [POISSON, glm("Gamma", "log")])),
    ids=str,
)
def test_families_and_links(kind_m, kind_y):
    rows = data("glm")
    # statsmodels cannot fit the interaction under logc.
    formula_m, formula_y = formulas(kind_m, kind_y, "+" if kind_y.link == "logc" else "*")
    fits = kind_m.fit(formula_m, rows), kind_y.fit(formula_y, rows)
    assert_exact(plug_in(*fits), brute_force(*fits, rows, f"m_{kind_m.support}"))


TERMS = [
    "t + m + I(m**2) + x",
    "t * (m + I(m**2) + I(m**3))",
    "t + m + I(t * m) + x",
    "t + m * x",
    "t + m + I(m * x)",
    "t * m * g",
    "t + m : C(g, Sum) + C(g, Helmert)",
    "C(t, Sum) * center(m) + standardize(x)",
    "C(t, Poly) + standardize(m) * C(g, Diff)",
    "0 + C(t) + m + np.exp(m / 4)",
    "t + np.tanh(m + x)",
    "t + m + I(x - x.mean())",
    "t + Q('m') + I(Q('m') ** 2)",
]


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("kind", [OLS, LOGIT], ids=str)
def test_smooth_terms(kind, terms):
    response = "y" if kind is OLS else "yb"
    fits = smf.ols("m ~ t * x", DATA).fit(), kind.fit(f"{response} ~ {terms}", DATA)
    points = np.linspace(-9, 10, 400)
    assert_exact(plug_in(*fits), brute_force(*fits, DATA, "m", points=points))


@pytest.mark.parametrize(
    ("terms", "tolerance"),
    [
        ("t + I(m > 0.5) + x", 1e-3),
        ("t * I(m > 0.5) + m", 1e-3),
        ("t + m + I((m > 0) & (m < 1))", 1e-3),
        ("t + I(m > t)", 1e-3),
        ("t + np.floor(m)", 1e-3),
        ("t + C(np.digitize(m, [0, 1]))", 1e-3),
        ("t + m + np.maximum(m - 1, 0)", 1e-2),
        ("t + np.abs(m)", 1e-2),
        ("t + m.clip(-1, 2)", 1e-2),
        ("t + I(m > np.round(x, 1))", 1e-2),
        ("t + cr(m, df=4) + x", 1e-3),
        ("t + cr(m, df=3, constraints='center')", 1e-3),
    ],
)
@pytest.mark.parametrize("kind", [OLS, glm("binomial", "logit")], ids=str)
def test_thresholds_kinks_and_natural_splines(kind, terms, tolerance):
    rows = DATA[:100]
    response = "y" if kind is OLS else "yb"
    fits = smf.ols("m ~ t + x", rows).fit(), kind.fit(f"{response} ~ {terms}", rows)
    # Cell midpoints, so that no threshold falls inside a cell.
    points = np.arange(-7, 8, 0.02) + 0.01
    assert_exact(plug_in(*fits), brute_force(*fits, rows, "m", points=points), tolerance)


def test_a_threshold_with_no_covariates_has_a_closed_form():
    model_m, model_y = linear_pair(DATA, "m ~ t", "y ~ t + I(m > 1)")
    shares = stats.norm.sf(1, model_m.params.cumsum(), np.sqrt(model_m.scale))
    expected = np.diff(shares)[0] * model_y.params["I(m > 1)[T.True]"]
    assert plug_in(model_m, model_y).d0 == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("kind", [OLS, LOGIT], ids=str)
def test_b_splines_continue_past_their_fitted_range(kind):
    """A cubic B-spline spans the same functions as truncated powers, which have no range."""
    response, model_m = "y" if kind is OLS else "yb", smf.ols("m ~ t + x", DATA).fit()
    spline = kind.fit(f"{response} ~ t + bs(m, knots=[0.5]) + x", DATA)
    powers = "m + I(m**2) + I(m**3) + I(np.maximum(m - 0.5, 0) ** 3)"
    twin = kind.fit(f"{response} ~ t + {powers} + x", DATA)
    points = np.linspace(-9, 10, 400)
    assert_exact(
        plug_in(model_m, spline), brute_force(model_m, twin, DATA, "m", points=points), 1e-3
    )
    with pytest.raises(patsy.PatsyError, match="outside the outermost knots"):
        spline.predict(DATA.assign(m=50))


def test_a_local_function_and_a_local_constant():
    def saturate(values):
        return special.expit(values / width)

    width = 1.5
    model_m = smf.ols("m ~ t + saturate(x)", DATA).fit()
    model_y = smf.ols("y ~ t * saturate(m) + I(x * width)", DATA).fit()
    assert_exact(plug_in(model_m, model_y), brute_force(model_m, model_y, DATA, "m"))


@pytest.mark.parametrize(
    ("response", "back"),
    [
        ("np.log(mp)", np.exp),
        ("np.log10(mp)", lambda values: 10**values),
        ("np.log1p(mp)", np.expm1),
        ("np.log(mp + 0.5)", lambda values: np.exp(values) - 0.5),
        ("np.log(Q('mp'))", np.exp),
        ("np.sqrt(mp)", np.square),
        ("np.sqrt(mp + 3 / 8)", lambda values: values**2 - 3 / 8),
        ("np.log10(2 * mp + 1)", lambda values: (10**values - 1) / 2),
        ("np.log(20 - mp)", lambda values: 20 - np.exp(values)),
        ("I(mp ** 0.5)", np.square),
        ("I(3 - mp / 10)", lambda values: 30 - 10 * values),
        ("center(mp)", lambda values: values + DATA["mp"].mean()),
    ],
)
@pytest.mark.parametrize("kind", [OLS, LOGIT], ids=str)
def test_a_mediator_fitted_on_another_scale(kind, response, back):
    model_m = smf.ols(f"{response} ~ t + x", DATA).fit()
    model_y = kind.fit(f"{'y' if kind is OLS else 'yb'} ~ t * mp + x", DATA)
    assert_exact(plug_in(model_m, model_y), brute_force(model_m, model_y, DATA, "mp", back=back))


@pytest.mark.parametrize("transform", ["np.log", "np.sqrt"])
def test_the_same_transform_in_both_models_is_a_plain_mediator(transform):
    written = linear_pair(DATA, f"{transform}(mp) ~ t + x", f"y ~ t * {transform}(mp) + x")
    stored = DATA.assign(m=getattr(np, transform[3:])(DATA["mp"]))
    expected = mediate(*linear_pair(stored, formula_y="y ~ t * m + x"), treat="t", rng=1)
    for name in (None, "mp", f"{transform}(mp)"):
        assert_same(mediate(*written, treat="t", mediator=name, rng=1), expected)


@pytest.mark.parametrize(
    ("kind", "m", "terms"),
    [
        (POISSON, "mc", "t * I(mc > 2) + mc"),
        (POISSON, "mc", "t + np.log1p(mc) + I(mc == 0)"),
        (glm("Gamma", "log"), "mp", "t + mp + np.log(mp)"),
        (glm("inverse.gaussian", "log"), "mp", "t * np.sqrt(mp)"),
        (LOGIT, "mb", "t * C(mb, Sum) + mb : x"),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind_y", [OLS, LOGIT], ids=str)
def test_terms_of_mediators_that_are_not_normal(kind, m, terms, kind_y):
    response = "y" if kind_y is OLS else "yb"
    fits = kind.fit(f"{m} ~ t + x", DATA), kind_y.fit(f"{response} ~ {terms}", DATA)
    assert_exact(plug_in(*fits), brute_force(*fits, DATA, m))


def test_a_count_in_the_thousands():
    rng = np.random.default_rng(0)
    rows = DATA.assign(mc=rng.poisson(2000 * np.exp(0.02 * DATA["t"] + 0.05 * DATA["x"])))[:60]
    rows["yb"] = (rng.logistic(size=60) < (rows["mc"] - 2000) / 100).astype(int)
    fits = POISSON.fit("mc ~ t + x", rows), LOGIT.fit("yb ~ t + mc", rows)
    assert_exact(plug_in(*fits), brute_force(*fits, rows, "mc"))


def test_a_steep_logit():
    rng = np.random.default_rng(0)
    rows = simulate(600).assign(yb=lambda d: (8 * d.m + rng.logistic(size=600) > 4).astype(int))
    fits = smf.ols("m ~ t + x", rows).fit(), LOGIT.fit("yb ~ t + m", rows)
    assert_exact(plug_in(*fits), brute_force(*fits, rows, "m", points=np.linspace(-8, 9, 400)))


def test_a_continuous_treatment_and_fixed_covariates():
    rows = DATA.assign(t=np.random.default_rng(1).uniform(1, 4, len(DATA)) + DATA["t"])
    model_m = smf.ols("m ~ np.log(t) * I(x**2) + g", rows).fit()
    model_y = LOGIT.fit("yb ~ t + I(t**2) + m * g + x", rows)
    fixed = {"x": 0.5, "g": "c"}
    result = plug_in(model_m, model_y, control_value=1.5, treat_value=4, covariates=fixed)
    assert_exact(result, brute_force(model_m, model_y, rows, "m", values=(1.5, 4), **fixed))


def test_two_levels_of_several():
    rows = DATA.assign(t=DATA["g"], g=DATA["t"])
    fits = smf.ols("m ~ t + x", rows).fit(), LOGIT.fit("yb ~ C(t, Helmert) * m", rows)
    result = plug_in(*fits, control_value="c", treat_value="b")
    assert_exact(result, brute_force(*fits, rows, "m", values=("c", "b")))


@pytest.mark.parametrize("fitter", ["poisson", "glm"])
def test_offsets_and_exposures_follow_their_rows(fitter):
    rows = DATA.assign(yc=DATA["yc"].mask(DATA.index == 3), mc=DATA["mc"].mask(DATA.index == 3))
    extra = {"offset": 0.2 * rows["x"], "exposure": rows["w"]}
    kind = POISSON if fitter == "poisson" else glm("poisson", "log")
    model_m, model_y = kind.fit("mc ~ t", rows, **extra), kind.fit("yc ~ t + mc", rows, **extra)
    a, b, kept = model_m.params.to_numpy(), model_y.params.to_numpy(), rows.dropna()
    size = kept["w"] * np.exp(0.2 * kept["x"])
    # A Poisson's moment generating function.
    means = [
        [
            np.mean(
                size * np.exp(b[0] + b[1] * t + size * np.exp(a[0] + a[1] * s) * np.expm1(b[2]))
            )
            for s in (0, 1)
        ]
        for t in (0, 1)
    ]
    assert_exact(plug_in(model_m, model_y), contrast(means))


def test_binomial_trials_give_the_probability_of_one():
    rng = np.random.default_rng(0)
    hits = rng.binomial(5, special.expit(0.5 * DATA["m"]))
    rows = DATA.assign(hits=hits, misses=5 - hits + DATA["mb"])
    model_m = smf.ols("m ~ t + x", rows).fit()
    model_y = smf.glm("hits + misses ~ t + m", rows, family=sm.families.Binomial()).fit()
    result = plug_in(model_m, model_y)
    assert_exact(result, brute_force(model_m, model_y, rows, "m"))
    assert result.units == "probability of hits in one trial"
