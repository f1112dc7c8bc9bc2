"""Binomial and Poisson mixed models, through the optional mixedlm package."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

from pymediate import ModelError, datasets, mediate
from pymediate.models import glmer, lmer
from pymediate.models.mixed.generalized import GeneralizedMixedModel
from r_reference.reference import RModel, data
from tests.support import assert_agrees, assert_same, plug_in, problem_of

pytestmark = pytest.mark.filterwarnings("ignore:::mixedlm")
D = data("multilevel")
KINDS = {
    "logit": ("event", "binomial", None),
    "probit": ("event", "binomial", "probit"),
    "poisson": ("count", "poisson", None),
}


@pytest.fixture
def at_modes(monkeypatch):
    """R draws about the groups' modes, where the package draws about their means."""
    monkeypatch.setattr(GeneralizedMixedModel, "_mode_to_mean", lambda *_: 0)


@pytest.fixture(scope="module")
def model_m():
    return smf.mixedlm("m ~ t + x", D, groups="g").fit()


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_r(r, at_modes, model_m, kind):
    response, family, link = KINDS[kind]
    formula = f"{response} ~ t + m + (1 | g)"
    model_y, in_r = glmer(formula, D, family, link), RModel(formula, "glmer", kind)
    answer, params = r.about("oracle_mixed", "multilevel", in_r), problem_of(model_m, model_y)
    expected = answer["fixed"] + answer["departures"]
    np.testing.assert_allclose(params.problem.outcome.params, expected, atol=5e-3)
    mediator = RModel("m ~ t + x + (1 | g)", "lmer")
    answer = r.mediate("multilevel", mediator, in_r, treat="t", mediator="m", sims=300)
    result = mediate(model_m, model_y, treat="t", target="sample", rng=0)
    assert_agrees(result, answer, 300, spread="narrower")


def test_student_analysis_of_the_vignette(r, at_modes):
    formulas = (
        "attachment ~ catholic + gender + income + pared + (1 | SCH_ID)",
        "fight ~ catholic * attachment + gender + income + pared + (1 + attachment | SCH_ID)",
    )
    fits = [glmer(formula, datasets.load("student")) for formula in formulas]
    in_r = [RModel(formula, "glmer", "logit") for formula in formulas]
    answer = r.mediate("student", *in_r, treat="catholic", mediator="attachment", sims=50)
    assert_agrees(mediate(*fits, treat="catholic", rng=0), answer, 50, spread="narrower")


def test_draws_are_about_the_conditional_means(model_m):
    fit = glmer("count ~ t + m + (1 | g)", D, "poisson")
    grid, eta = np.linspace(-5, 5, 1001), fit.matrices.X @ fit.beta
    logs = D[["count"]].to_numpy() * grid - np.exp(eta[:, None] + grid)
    logs = pd.DataFrame(logs).groupby(D["g"]).sum().to_numpy() - grid**2 / (2 * fit.theta**2)
    exact = special.softmax(logs, axis=1) @ grid
    ours = problem_of(model_m, fit).problem.outcome.params[3:]
    assert np.abs(ours - exact).max() < 0.1 * np.abs(fit.u - exact).mean()


def test_recovers_a_binary_mediator_and_a_count_outcome():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(300), 12)
    t, (u, v) = rng.integers(2, size=len(g)), rng.normal(0, 0.7, (2, 300))[:, g]
    m = rng.binomial(1, special.expit(-0.7 + 1.5 * t + u))
    d = pd.DataFrame({"g": g, "t": t, "m": m, "y": rng.poisson(np.exp(-0.5 + 0.3 * t + m + v))})
    fits = glmer("m ~ t + (1 | g)", d), glmer("y ~ t + m + (1 | g)", d, "poisson")
    result = mediate(*fits, treat="t", target="sample", rng=0)
    shift = special.expit(0.8 + u) - special.expit(-0.7 + u)
    assert abs(result.d0 - np.mean(shift * np.exp(v - 0.5) * (np.e - 1))) < 2 * result.d0_sims.std()


@pytest.mark.parametrize("random", ["(1 + m | g)", "(1 + m || g)", "(1 | g) + (0 + m | g)"])
def test_slopes_give_the_fits_own_predictor_and_errors(at_modes, random):
    d = D.assign(t=np.where(D["t"] == 1, "yes", "no"), g="s" + D["g"].astype(str)).iloc[::-1]
    fit = glmer(f"event ~ m + t + I(x**2) + {random}", d)
    setup = problem_of(smf.ols("m ~ t", d).fit(), fit)
    model = setup.problem.outcome
    own = model.params[4:].reshape(2, -1)[:, model.grouping.codes]
    eta = model.design.matrix @ model.params[:4] + own[0] + own[1] * d["m"]
    np.testing.assert_allclose(eta, fit.linear_predictor(), atol=1e-8)
    errors = np.linalg.norm(setup.covariance_root().toarray()[3:7], axis=1)
    np.testing.assert_allclose(errors, np.diag(fit.vcov()) ** 0.5, rtol=1e-4)


def test_missing_rows():
    d = D.assign(m=D["m"].mask(D.index % 9 == 0))
    results = [
        mediate(smf.ols("m ~ t", f).fit(), glmer("event ~ t + m + (1 | g)", f), treat="t", rng=0)
        for f in (d, d.dropna())
    ]
    assert_same(*results)


def test_refusals(model_m):
    formula = "event ~ t + m + (1 | g)"
    with pytest.raises(ModelError, match="quasi-bayes"):
        plug_in(model_m, glmer(formula, D, nAGQ=0))
    with pytest.raises(ModelError, match="grouping factors"):
        problem_of(model_m, glmer(f"{formula} + (1 | h)", D.assign(h=D.index % 9)))
    with pytest.raises(ModelError, match="weights"):
        problem_of(model_m, glmer(formula, D, weights=1.0 + D["t"].to_numpy()))
    with pytest.raises(ModelError, match="cannot be refitted"):
        problem_of(smf.ols("m ~ t", D.iloc[5:]).fit(), glmer(formula, D, nAGQ=0), dropobs=True)


@pytest.mark.parametrize(
    ("kind", "random"), [("logit", "1"), ("probit", "1 + m |"), ("poisson", "1 + t")]
)
def test_refits_are_those_of_mixedlm(model_m, kind, random):
    response, *family = KINDS[kind]
    formula = f"{response} ~ t + m + ({random}| g)"
    model = problem_of(model_m, glmer(formula, D, *family)).problem.outcome
    drawn = np.random.default_rng(4).integers(1, 41, size=(2, 40))
    counts = np.array([np.bincount(groups, minlength=41)[D["g"]] for groups in drawn])
    for groups, params in zip(drawn, model.refitter(with_roots=True)(counts)[0], strict=True):
        frame = pd.concat([D[D["g"] == g].assign(g=k) for k, g in enumerate(groups)])
        fit = glmer(formula, frame.reset_index(drop=True), *family)
        assert np.abs((params[:3] - fit.beta) / np.diag(fit.vcov()) ** 0.5).max() < 0.01
        theirs = problem_of(smf.ols("m ~ t", frame).fit(), fit).problem.outcome
        departures, roots = np.split(params[3:], [model.n_departures])
        departures = departures.reshape(-1, 40)[:, groups - 1]
        np.testing.assert_allclose(departures.ravel(), theirs.params[3:], atol=0.01)
        roots = roots.reshape(len(departures), -1, 40).transpose(2, 0, 1)[groups - 1]
        ours, expected = (r @ r.swapaxes(1, 2) for r in (roots, theirs.conditional_roots))
        np.testing.assert_allclose(ours, expected, atol=0.01)


def test_the_bootstrap_estimate_averages_both_models_groups():
    fits = glmer("event ~ t + (1 | g)", D), glmer("count ~ t + event + (1 + t | g)", D, "poisson")
    problem = problem_of(*fits).problem
    alpha, beta = problem.models[0].params, problem.outcome.params
    points, weights = special.roots_hermitenorm(40)
    eta = alpha[0] + alpha[3:, None] + problem.models[0].conditional_roots[:, 0] * points
    shift = (special.expit(eta + alpha[1]) - special.expit(eta)) @ weights / weights.sum()
    variance = (problem.outcome.conditional_roots[:, 0] ** 2).sum(axis=1)
    rise = np.exp(beta[0] + beta[3:43] + variance / 2) * np.expm1(beta[2])
    result = plug_in(*fits, boot_ci_type="bca")
    assert abs(result.d0 - (shift * rise)[D["g"] - 1].mean()) < 0.003 * result.d0_sims.std()


def test_the_bootstrap_with_a_rare_category_and_any_number_of_jobs(model_m):
    """Resamples lose the category, or keep only a group in which it has no events."""
    d = D.assign(rare=np.where((D["g"] == 1) | ((D["g"] == 2) & (D["event"] == 0)), "b", "a"))
    model_y = glmer("event ~ t + m + rare + (1 | g)", d)
    one, two = (plug_in(model_m, model_y, sims=1200, n_jobs=n) for n in (1, 2))
    assert one.n_failed == 0
    np.testing.assert_array_equal(one.d0_sims, two.d0_sims)


def test_dropobs_refits():
    d = D.assign(x=D["x"].mask((D.index % 7 == 0) | (D["g"] == 3)))
    results = [
        mediate(
            smf.ols("m ~ t + x", f).fit(),
            glmer("count ~ t + m + (1 | g)", f, "poisson"),
            treat="t",
            dropobs=True,
            rng=0,
        )
        for f in (d, d.dropna())
    ]
    assert_same(*results, tolerance=2e-3)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mixedlm", None)
    with pytest.raises(ModelError, match=r'pip install "/path/to/pymediate\[glmm\]"'):
        glmer("event ~ t + (1 | g)", D)


def test_count_mediator_recovers_its_observed_mean():
    """At the modes, normal draws would overstate the count."""
    d = D.assign(y=D["t"] * D["count"] + 1e-4 * D["y"])
    model_m = glmer("count ~ t + (1 | g)", d, "poisson")
    result = mediate(model_m, smf.ols("y ~ t * count", d).fit(), treat="t", rng=0, sims=4000)
    at_control = result.z0 * np.mean(np.exp(model_m.beta[1] * d["t"]))
    assert at_control == pytest.approx(d["count"].mean(), rel=0.025)


def test_a_random_slope_with_a_function_is_refused_by_name():
    with pytest.raises(ModelError, match="random slope"):
        glmer("event ~ m + (1 + np.exp(m) | g)", D)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        pd.Categorical(["without", "with"], ["without", "with"]),
        pd.Categorical([2, 1], [2, 1]),
    ],
)
@pytest.mark.parametrize("is_direct", [False, True])
def test_the_second_of_two_levels_is_the_event(model_m, labels, is_direct):
    mixedlm = pytest.importorskip("mixedlm")
    fitter = partial(mixedlm.glmer, family=mixedlm.families.Binomial()) if is_direct else glmer

    def analyses(frame):
        binary = fitter("event ~ t + m + (1 | g)", frame)
        pairs = (model_m, binary), (binary, smf.ols("count ~ t + event + m", frame).fit())
        return [mediate(*pair, treat="t", sims=50, rng=0) for pair in pairs]

    found = analyses(D.assign(event=labels[D["event"].to_numpy(int)]))
    assert found[0].units == f"probability that event is {labels[1]}"
    for result, expected in zip(found, analyses(D), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize("seed", range(4))
def test_glmer_does_not_halt_at_a_false_zero_variance(seed):
    rng = np.random.default_rng(seed)
    g, t, m = rng.integers(60, size=4000), rng.integers(2, size=4000), rng.normal(size=4000)
    own = rng.multivariate_normal([0, 0], [[0.06, -0.06], [-0.06, 0.12]], 60)
    count = rng.poisson(np.exp(0.3 * t + 0.2 * m + own[g, 0] + own[g, 1] * t))
    frame = pd.DataFrame({"g": g, "t": t, "m": m, "count": count})
    fit = glmer("count ~ t + m + (1 + t | g)", frame, "poisson")
    np.testing.assert_allclose(fit.VarCorr().groups["g"].cov, np.cov(own.T), atol=0.05)
    # mediate() finishes the search with its own solver, and says if that gained anything.
    result = mediate(smf.ols("m ~ t", frame).fit(), fit, treat="t", sims=20, rng=0)
    assert not any("short of its greatest" in note for note in result.notes)


@pytest.mark.parametrize("unit", [1e-3, 300, 3e4])
@pytest.mark.parametrize("bar", ["|", "||"])
def test_a_random_slope_may_have_any_units(unit, bar):
    def analyse(frame):
        fit = glmer(f"event ~ t + m + (1 + m {bar} g)", frame)
        return fit, mediate(smf.ols("m ~ t", frame).fit(), fit, treat="t", boot=True, sims=9, rng=0)

    (plain, expected), (scaled, found) = analyse(D), analyse(D.assign(m=D["m"] * unit))
    assert found.d0 == pytest.approx(expected.d0, rel=0.02)
    if unit < 1000:
        assert scaled.deviance == pytest.approx(plain.deviance, abs=0.05)


def test_a_logit_acme_holds_most_of_the_covariance_of_the_slopes():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(500), 20)
    a, other, u, v = rng.normal(0, 0.5, (4, 500))[:, g]
    t, noise = rng.integers(2, size=len(g)), u + rng.normal(size=len(g))

    def risk(t, m):
        return special.expit(0.2 * t + (0.3 + 0.8 * a + 0.6 * other) * m + v)

    m = (0.3 + a) * t + noise
    frame = pd.DataFrame({"g": g, "t": t, "m": m, "y": rng.binomial(1, risk(t, m))})
    fits = lmer("m ~ t + (t | g)", frame), glmer("y ~ t + m + (m | g)", frame)
    result = mediate(*fits, treat="t", sims=100, rng=0)
    truth = np.mean(risk(0, 0.3 + a + noise) - risk(0, noise))
    assert abs(result.d0 - truth) < 2 * result.d0_sims.std() < truth / 4
