"""GLMGam as outcome and mediator, against mgcv, statsmodels' refits and known truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, CyclicCubicSplines, GLMGam
from statsmodels.gam.smooth_basis import PolynomialSmoother

from pymediate import MediationError, mediate
from r_reference.reference import RModel, data
from tests.support import (
    assert_agrees,
    assert_same,
    brute_force,
    estimates,
    plug_in,
    problem_of,
    simulate,
    standard_errors,
)

M = "m ~ t + x"
FAMILIES = {"y": "Gaussian", "event": "Binomial", "count": "Poisson", "m": "Gaussian"}


def knots(values):
    """Those of `fit_bsplines` in gam.R."""
    low, *inner, high = 64 * np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    return np.r_[[np.floor(low)] * 4, np.round(inner), [np.ceil(high)] * 4] / 64


def splines(values, knots_of=None, **options):
    """Cubic splines of some columns, all with the knots of `knots_of` if it is given."""
    width = values.shape[1]
    sources = np.asarray(values).T if knots_of is None else [knots_of] * width
    options.setdefault("knot_kwds", [{"all_knots": knots(source)} for source in sources])
    return BSplines(values, df=[7] * width, degree=[3] * width, **options)


def gam(formula, frame, smoother, alpha=1.0, fit=None, **options):
    family = getattr(sm.families, FAMILIES[formula.split()[0]])()
    smoother = splines(frame[smoother]) if isinstance(smoother, list) else smoother
    model = GLMGam.from_formula(
        formula, frame, smoother=smoother, alpha=alpha, family=family, **options
    )
    return model.fit(**fit or {})


def by_arm(frame, is_treated):
    products = np.column_stack([frame["m"] * is_treated, frame["m"] * (1 - is_treated)])
    return splines(products, frame["m"])


def twin(linear, *smoothed):
    smooths = [f"s({variable}, bs = 'bs', k = 7, sp = 2)" for variable in smoothed]
    return RModel(" + ".join([linear, *smooths]), "bsplines", FAMILIES[linear.split()[0]].lower())


@pytest.mark.parametrize("response", ["y", "event", "count"])
def test_curve_and_its_error_are_mgcvs_far_past_the_data(r, response):
    frame, linear = data("gam"), f"{response} ~ t"
    answer = r.about("oracle_curve", "gam", twin(linear, "m", "x"), "m")
    setup = problem_of(smf.ols(M, frame).fit(), gam(linear, frame, ["m", "x"]))
    model = setup.problem.outcome
    rows = model.design.at({"m": np.arange(-10.0, 11)}, np.arange(21))
    errors = np.linalg.norm(rows @ setup.covariance_root()[-len(model.params) :], axis=1)
    np.testing.assert_allclose(rows @ model.params, answer["eta"], rtol=1e-5)
    np.testing.assert_allclose(errors, answer["error"], rtol=1e-5)


@pytest.mark.parametrize("case", ["outcome", "both", "by arm"])
def test_agrees_with_r(r, case):
    frame, options = data("gam"), {"treat": "t", "mediator": "m", "boot": True}
    ours, theirs, extra = smf.ols(M, frame).fit(), RModel(M), {}
    if case == "both":
        ours, theirs = gam("m ~ t", frame, ["x"]), twin("m ~ t", "x")
    linear = "event ~ t + x" if case == "both" else "y ~ t + x"
    model_y, outcome = gam(linear, frame, ["m"]), twin(linear, "m")
    if case == "by arm":
        model_y = gam(linear, frame, by_arm(frame, frame["t"]))
        outcome, extra = twin("y ~ x", "m, by = t", "m, by = control"), {"control": "control"}
    answer = r.mediate("gam", theirs, outcome, sims=150, **options, **extra)
    result = mediate(ours, model_y, sims=2000, rng=0, **options)
    assert_agrees(result, answer, 150, spread="narrower")
    assert result.interaction == (case == "by arm")


def predictor(fit, inputs):
    """statsmodels' own prediction, with each smooth continued along a numerical tangent."""

    def predict(rows):
        columns = [np.ones(len(rows)), rows["t"], rows["x"]]
        for smoother, values in zip(fit.model.smoother.smoothers, inputs(rows), strict=True):
            inside = np.clip(values.to_numpy(), smoother.knots[3], smoother.knots[-4])
            nudge, at = 1e-7 * np.sign(values.to_numpy() - inside), smoother.transform(inside)
            slope = (at - smoother.transform(inside - nudge)) / 1e-7
            columns.append(at + np.abs(values.to_numpy() - inside)[:, None] * slope)
        return fit.family.fitted(np.column_stack(columns) @ np.asarray(fit.params))

    return predict


@pytest.mark.parametrize("response", ["y", "event", "count"])
@pytest.mark.parametrize("kind", ["plain", "centered", "equal", "by arm", "cyclic"])
def test_estimate_is_the_sum_of_predictions(response, kind):
    frame = data("gam")
    smoother = {
        "plain": splines(frame[["m"]], knot_kwds=None),
        "centered": splines(frame[["m"]], constraints="center"),
        "equal": splines(frame[["m"]], knot_kwds=[{"spacing": "equal"}]),
        "by arm": by_arm(frame, frame["t"]),
        "cyclic": CyclicCubicSplines(frame[["m"]], df=[6], constraints="center"),
    }[kind]
    model_m, model_y = smf.ols(M, frame).fit(), gam(f"{response} ~ t + x", frame, smoother)

    def inputs(rows):
        return (
            [rows["m"] * rows["t"], rows["m"] * (1 - rows["t"])]
            if kind == "by arm"
            else [rows["m"]]
        )

    def cyclic(rows):
        return model_y.predict(rows, exog_smooth=rows[["m"]].to_numpy())

    predict = cyclic if kind == "cyclic" else predictor(model_y, inputs)
    result = plug_in(model_m, model_y)
    error = estimates(result) - brute_force(model_m, model_y, frame, "m", predict=predict)
    assert (np.abs(error) < 0.01 * standard_errors(result)).all()


@pytest.mark.parametrize("response", ["m", "event", "count"])
def test_refits_are_statsmodels(response):
    frame, is_mediator = data("gam"), response == "m"
    smoothed, linear = ["x"] if is_mediator else ["m"], f"{response} ~ t"
    fit = gam(linear, frame, smoothed, 3.0)
    fits = (
        (fit, smf.ols("y ~ t + m", frame).fit()) if is_mediator else (smf.ols(M, frame).fit(), fit)
    )
    problem = problem_of(*fits).problem
    model = problem.models[0] if is_mediator else problem.outcome
    drawn = np.random.default_rng(0).integers(300, size=300)
    rows = frame.iloc[drawn].reset_index(drop=True)
    again = gam(linear, rows, splines(rows[smoothed], frame[smoothed[0]]), 3.0)
    params = model.refitter()(np.bincount(drawn, minlength=300)[None].astype(np.float32))[0][0]
    np.testing.assert_allclose(params[:8], again.params, atol=1e-4)
    if is_mediator:
        assert np.exp(model.params[-1]) == pytest.approx(fit.scale, rel=1e-9)
        # The effective number of coefficients stays the full sample's.
        assert np.exp(params[-1]) == pytest.approx(again.scale, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"robust_se": True}, {"boot": True}])
def test_smooth_of_the_mediator_finds_a_square(options):
    """Row 1c of R's cases: the ACME is 2.5."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.integers(2, size=5000)})
    frame["m"] = 1 + frame["t"] + rng.normal(size=5000)
    frame["y"] = frame.eval("0.5 * t + m + 0.5 * m**2") + rng.normal(size=5000)
    fits = smf.ols("m ~ t", frame).fit(), gam("y ~ t", frame, ["m"])
    result = mediate(*fits, treat="t", sims=300, rng=0, **options)
    assert (np.abs(estimates(result) - [2.5, 2.5, 0.5, 0.5, 3]) < 3 * standard_errors(result)).all()
    assert standard_errors(result).max() < 0.1


def test_smooths_by_arm_and_a_smooth_mediator_model_find_the_truth():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.integers(2, size=4000), "x": rng.uniform(-1, 1, 4000)})
    frame["m"] = frame.eval("t + 3 * x**2") + rng.normal(size=4000)
    frame["y"] = frame.eval("t * m**2 + (1 - t) * m") + rng.normal(size=4000)
    fits = gam("m ~ t", frame, ["x"], 0.01), gam("y ~ t", frame, by_arm(frame, frame["t"]), 0.01)
    result = mediate(*fits, treat="t", sims=300, rng=0)
    # M(0) has mean 1 and variance 1.8.
    truth = [1, 3, 1.8, 3.8, 4.8]
    assert (np.abs(estimates(result) - truth) < 3 * standard_errors(result)).all()


@pytest.mark.parametrize(
    "options", [{}, {"robust_se": True}, {"cluster": "school"}, {"boot": True}]
)
def test_no_penalty_is_a_regression_spline(options):
    frame = simulate()
    results = [
        mediate(smf.ols(M, frame).fit(), model_y, treat="t", rng=0, **options)
        for model_y in (
            gam("y ~ t * m", frame, splines(frame[["x"]], knot_kwds=None), 0.0),
            # The factor of one puts the spline last, so that a seed gives the same draws.
            smf.glm("y ~ t * m + bs(x, df=6):I(1 + 0 * w)", frame).fit(),
        )
    ]
    assert_same(*results)


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "school"}, {"boot": True, "boot_ci_type": "bca", "cluster": "school"}],
)
def test_missing_rows_text_treatment_and_stored_products(options):
    whole = simulate()
    messy = whole.assign(t=whole["t"].map({0: "no", 1: "yes"}), stored=whole["m"] * whole["t"])
    messy.loc[3, "y"] = messy.loc[8, "w"] = np.nan
    clean, seen = whole.drop([3, 8]), whole.drop(3)

    def products(rows):
        arms = np.column_stack([rows["m"] * rows["t"], rows["m"] * (1 - rows["t"])])
        return splines(arms, whole["m"])

    options = options | {"treat": "t", "sims": 200, "rng": 0, "covariates": {"x": 1}}
    results = [
        mediate(
            smf.ols(f"{M} + w", frame).fit(),
            gam("y ~ t + x", frame, products(rows)),
            dropobs=True,
            **options,
        )
        for frame, rows in ((messy, seen), (clean, clean))
    ]
    assert_same(*results, tolerance=1e-4)


@pytest.mark.parametrize("alpha", [3.0, 1e8])
def test_robust_and_own_covariances(alpha):
    frame = data("gam")

    def covariance(fit, **options):
        root = problem_of(smf.ols(M, frame).fit(), fit, **options).covariance_root()[-8:]
        return root @ root.T

    fit = gam("y ~ t", frame, ["m"], alpha)
    matrix, penalty = fit.model.exog, 2 * fit.model.penal.penalty_matrix()
    bread = np.linalg.inv(matrix.T @ matrix + penalty)
    leverage = np.einsum("ij,jk,ik->i", matrix, bread, matrix)
    scores = matrix * (np.asarray(fit.resid_response) / (1 - leverage))[:, None]
    expected = bread @ (scores.T @ scores + fit.scale * penalty) @ bread
    np.testing.assert_allclose(covariance(fit, robust="HC3"), expected, atol=1e-6)
    fixed = gam("y ~ t", frame, ["m"], alpha, {"scale": 2.0})
    np.testing.assert_allclose(covariance(fixed), 2 * bread, atol=1e-6)


def test_covariates_reach_a_smooth():
    frame = data("gam")
    model_m, model_y = gam("m ~ t", frame, ["x"]), smf.ols("y ~ t * m", frame).fit()
    mean = model_m.predict(frame[:1].assign(t=0), exog_smooth=np.array([[1.0]])).item()
    result = plug_in(model_m, model_y, covariates={"x": 1})
    assert result.z0 == pytest.approx(model_y.params["t"] + model_y.params["t:m"] * mean)


def test_weights_on_any_scale_and_by_either_method():
    frame = simulate()
    model_m, w = smf.wls(M, frame, weights=frame["w"]).fit(), frame["w"].to_numpy()
    fits = [
        gam("y ~ t", frame, ["m"], 2.0, {"weights": w}),
        gam("y ~ t", frame, ["m"], 20.0, {"weights": 10 * w}),
        gam("y ~ t", frame, ["m"], 2.0, {"method": "newton"}, var_weights=w),
    ]
    first, *others = (mediate(model_m, fit, treat="t", rng=0) for fit in fits)
    for other in others:
        assert_same(first, other, 1e-4)
    with pytest.raises(MediationError, match="ignores"):
        mediate(model_m, gam("y ~ t", frame, ["m"], var_weights=w), treat="t")


@pytest.mark.filterwarnings("ignore")
def test_refusals():
    frame = simulate().assign(bent=lambda d: np.exp(d["m"]), mx=lambda d: d["m"] * d["x"])
    copied, model_m = frame.assign(copy=frame["m"]), smf.ols(M, frame).fit()
    changed = gam("y ~ t", frame, ["m"])
    changed.model.alpha = [1e4]
    from_arrays = GLMGam(frame["y"], frame[["t"]], smoother=splines(frame[["m"]])).fit()
    for message, model_y in [
        ("neither a column", gam("y ~ t + m", frame, splines(frame[["x"]] ** 3))),
        ("neither a column", gam("y ~ t", frame, splines(frame[["m"]][::-1]))),
        ("computed from 'm'", gam("y ~ t + m", frame, ["bent"])),
        ("computed from 'm'", gam("y ~ t + m + x", frame, ["mx"])),
        ("any of 'copy', 'm'", gam("y ~ t", copied, splines(frame[["m"]].to_numpy()))),
        ("aliased", gam("y ~ t + m", frame, ["m"])),
        ("cannot be evaluated", gam("y ~ t", frame, PolynomialSmoother(frame[["m"]], [2]))),
        ("inner knots", gam("y ~ t", frame, splines(frame[["mb"]], knot_kwds=None))),
        ("did not converge", changed),
        ("from arrays", from_arrays),
    ]:
        with pytest.raises(MediationError, match=message):
            mediate(model_m, model_y, treat="t")
    with pytest.raises(MediationError, match="undefined"):
        mediate(model_m, gam("y ~ t", frame, by_arm(frame, frame["t"])), treat="t", treat_value=0.5)


def test_binomial_trials_are_their_single_rows():
    single = simulate().assign(m=lambda d: d["m"].round(1), event=lambda d: d["yb"])
    grouped = single.groupby(["t", "m"])["event"].agg(won="sum", size="size").reset_index()
    model = GLMGam.from_formula(
        "won + I(size - won) ~ t",
        grouped,
        smoother=splines(grouped[["m"]], single["m"]),
        alpha=1.0,
        family=sm.families.Binomial(),
    )
    model_m = smf.ols("m ~ t", grouped).fit()
    with pytest.raises(MediationError, match="ignores"):
        problem_of(model_m, model.fit())
    params = problem_of(model_m, model.fit(method="newton")).problem.outcome.params
    np.testing.assert_allclose(params, gam("event ~ t", single, ["m"]).params, atol=1e-5)
