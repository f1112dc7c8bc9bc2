"""Linear mixed models: against lme4 and R's mediate(), and against known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.mixed_linear_model import MixedLMParams

from pymediate import ArgumentError, DataError, ModelError, controlled_direct, datasets, mediate
from pymediate.models import lmer
from r_reference.reference import RModel, data
from tests.support import Z, assert_agrees, assert_same, estimates, plug_in, problem_of

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:::tests")
D = data("multilevel")
SLOPES = np.linspace(0, 2, 20)


def mixed(formula, frame=D, random=None, groups="g", **options):
    return smf.mixedlm(formula, frame, groups=groups, re_formula=random, **options).fit()


def run(model_m, model_y, **arguments):
    return mediate(model_m, model_y, **{"treat": "t", "rng": 0} | arguments)


def by_group(result, effect="acme", arm="average"):
    table = result.tidy(by="group")
    return table[(table["effect"] == effect) & (table["arm"] == arm)].set_index("group")


def graded(continuous=False):
    """20 groups of 40, in which the treatment's effect on the mediator runs from 0 to 2."""
    rng, g = np.random.default_rng(1), np.repeat(np.arange(20), 40)
    t = rng.uniform(0, 4, 800) if continuous else np.tile([0, 1], 400)
    m = SLOPES[g] * t + rng.normal(0, 0.5, 20)[g] + rng.normal(0, 0.3, 800)
    y = m + rng.normal(0, 0.5, 20)[g] + rng.normal(0, 0.3, 800)
    return pd.DataFrame({"g": g, "t": t, "m": m, "y": y})


def two_levels():
    """200 groups of 5, with the treatment and mediator the groups' own."""
    rng = np.random.default_rng(2)
    groups = pd.DataFrame({"g": rng.permutation(200) + 1000, "t": np.tile([0, 1], 100)})
    groups["m"] = groups["t"] + rng.normal(0, 0.3, 200)
    members = groups.assign(u=rng.normal(0, 0.5, 200)).iloc[rng.permutation(1000) % 200]
    return groups, members.assign(y=2 * members["m"] + members["u"] + rng.normal(size=1000))


@pytest.fixture(scope="module")
def pair():
    return mixed("m ~ t + x", random="~t"), mixed("y ~ t + m + x", random="~m")


@pytest.mark.parametrize("kind", ["correlated", "ml", "component", "pattern"])
def test_estimates_match_lme4(r, pair, kind):
    if kind == "component":
        fit = mixed("m ~ t + x", random="1", vc_formula={"slope": "0 + t"})
    else:
        free = MixedLMParams.from_components(np.ones(3), np.eye(2)) if kind == "pattern" else None
        fit = smf.mixedlm("m ~ t + x", D, groups="g", re_formula="~t")
        fit = fit.fit(reml=kind != "ml", free=free)
    bar = "|" if kind in ("correlated", "ml") else "||"
    answer = r.about("oracle_mixed", "multilevel", RModel(f"m ~ t + x + (t {bar} g)", "lmer", kind))
    setup = problem_of(fit, pair[1])
    params = setup.problem.models[0].params
    errors = np.linalg.norm(setup.covariance_root().toarray(), axis=1)
    np.testing.assert_allclose(params[:3], answer["fixed"], atol=1e-4)
    np.testing.assert_allclose(errors[:3], answer["errors"], rtol=1e-3)
    np.testing.assert_allclose(np.exp(params[3] / 2), answer["sigma"], rtol=1e-4)
    np.testing.assert_allclose(params[4:], answer["departures"], atol=1e-3)


def test_joint_covariance_inverts_hendersons_equations(pair):
    fit = pair[0]
    root = problem_of(*pair).covariance_root().toarray()[np.r_[:3, 4:84]]
    z = pd.get_dummies(D["g"]).to_numpy(float)
    both = np.hstack([fit.model.exog, z, z * D[["t"]].to_numpy()])
    precision = both.T @ both / fit.scale
    precision[3:, 3:] += np.kron(np.linalg.inv(fit.cov_re), np.eye(40))
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(precision), atol=2e-4)


def test_random_intercepts_agree_with_r(r):
    models = RModel("m ~ t + x + (1 | g)", "lmer"), RModel("y ~ t + m + x + (1 | g)", "lmer")
    answer = r.mediate("multilevel", *models, treat="t", mediator="m", sims=500)
    assert_agrees(run(mixed("m ~ t + x"), mixed("y ~ t + m + x"), sims=4000), answer, 500)


def test_school_analysis_of_the_vignette(r):
    formula = "late ~ free + smorale + gender + income + pared"
    model_m = smf.ols("smorale ~ free", datasets.load("school")).fit()
    model_y = mixed(formula, datasets.load("student"), groups="SCH_ID")
    result = run(model_m, model_y, treat="free", control_value=3, treat_value=4)
    answer = r.about("oracle_school", "student", RModel(f"{formula} + (1 | SCH_ID)", "lmer"), 200)
    assert_agrees(result, answer, 200)
    assert "matched by value" in result.notes[0]
    assert len(result.tidy(by="group")) == 5680


def test_6a_random_slope_follows_the_contrast():
    d = graded(continuous=True)
    result = run(mixed("m ~ t", d, "~t"), mixed("y ~ t + m", d), control_value=0, treat_value=4)
    table = by_group(result)
    assert (np.abs(table["estimate"] - 4 * SLOPES) < 3.5 * table["std_error"]).all()
    assert table["std_error"].max() < 0.3


def test_6b_6c_labels_stay_with_their_groups():
    d = graded().assign(g=lambda d: "school " + (d["g"] + 10).astype(str))
    results = [run(mixed("m ~ t", f, "~t"), mixed("y ~ t + m", f)) for f in (d, d.iloc[::-1])]
    assert_same(*results, tolerance=1e-3)
    table = by_group(results[1])
    assert list(table.index) == sorted(set(d["g"]))
    assert (np.abs(table["estimate"] - SLOPES) < 3.5 * table["std_error"]).all()


def test_6d_fixed_and_random_coefficients_are_drawn_jointly():
    d = graded()
    model_m, model_y = mixed("m ~ t", d, "~t"), mixed("y ~ t + m", d)
    # The direct effect of t is known to be small, so the total shows the mediator's slopes.
    slope_error, error = model_y.bse_fe["m"], 0.3 * np.sqrt(4 / 40)
    sample, population = (
        run(model_m, model_y, target=target, sims=4000) for target in ("sample", "population")
    )
    assert by_group(sample)["std_error"].iloc[0] == pytest.approx(error, rel=0.1)
    assert sample.d0_sims.std() == pytest.approx(np.hypot(error / 20**0.5, slope_error), rel=0.1)
    # Student's distribution on 19 degrees of freedom has the variance 19 / 17.
    expected = np.hypot(model_m.bse_fe["t"], slope_error) * (19 / 17) ** 0.5
    assert population.d0_sims.std() == pytest.approx(expected, rel=0.05)


def test_population_error_is_not_shrunk(pair):
    """The groups' estimates vary much less than their true slopes do here."""
    model_y = smf.ols("y ~ t + m", D.assign(y=D["m"] + 1e-3 * D["y"])).fit()
    result = run(pair[0], model_y, sims=8000)
    assert result.d0_sims.std() == pytest.approx(pair[0].bse_fe["t"] * (39 / 37) ** 0.5, rel=0.04)


@pytest.mark.parametrize("fixed", ["t * m", "t + m"])
def test_6e_random_slope_on_the_interaction(fixed):
    d, rng = graded(), np.random.default_rng(3)
    d["m"] = d["t"] + rng.normal(size=800)
    d["y"] = d["m"] + SLOPES[d["g"]] * d["t"] * d["m"] + rng.normal(0, 0.3, 800)
    model_m = smf.ols("m ~ t", d).fit()
    result = run(model_m, mixed(f"y ~ {fixed}", d, "~t:m"))
    gap = by_group(result, arm="treated")["estimate"] - by_group(result, arm="control")["estimate"]
    np.testing.assert_allclose(gap / model_m.params["t"], SLOPES, atol=0.2)
    assert result.interaction
    assert result.covariance == "clustered by group for model_m, model-based for model_y"


@pytest.mark.parametrize("options", [{}, {"boot": True}, {"boot": True, "boot_ci_type": "bca"}])
def test_6f_group_level_mediator(options):
    groups, members = two_levels()
    model_m, model_y = smf.ols("m ~ t", groups).fit(), mixed("y ~ t + m", members)
    result = run(model_m, model_y, **options)
    (a, a_error), (b, b_error) = (
        (fit.params[name], fit.bse[name]) for fit, name in ((model_m, "t"), (model_y, "m"))
    )
    assert result.d0 == pytest.approx(a * b, abs=0.02)
    assert result.d0_sims.std() == pytest.approx(np.hypot(a * b_error, b * a_error), rel=0.12)
    assert result.d0_ci[0] < 2 < result.d0_ci[1]
    assert not any("matched" in note for note in result.notes)


def test_groups_that_differ_between_the_levels():
    groups, members = two_levels()
    fewer = members[members["g"] < 1180]
    model_m, model_y = smf.ols("m ~ t", groups).fit(), mixed("y ~ t + m", fewer)
    with pytest.raises(DataError, match="different groups"):
        run(model_m, model_y)
    clean = run(smf.ols("m ~ t", groups[groups["g"] < 1180]).fit(), model_y)
    assert_same(run(model_m, model_y, dropobs=True), clean)
    with pytest.raises(DataError, match="cannot be matched"):
        run(smf.ols("m ~ t", groups.assign(m=groups["m"] + 1)).fit(), mixed("y ~ t + m", members))


@pytest.mark.parametrize("random", ["~t", "0 + t"])
def test_6g_random_slope_on_a_text_treatment(pair, random):
    d = D.assign(t=np.where(D["t"] == 1, "yes", "no"))
    text = plug_in(mixed("m ~ t + x", d, random), mixed("y ~ t + m + x", d, "~m"))
    np.testing.assert_allclose(estimates(text), estimates(plug_in(*pair)), rtol=1e-4)


def test_6g_clusters_of_groups():
    d = D.assign(district=(D["g"] - 1) // 2)
    fits = mixed("m ~ t + x", d), mixed("y ~ t + m + x", d)
    assert plug_in(*fits, cluster="district").n_clusters == 20
    with pytest.raises(ArgumentError, match="splits"):
        plug_in(*fits, cluster="t")
    for options in ({"cluster": "district"}, {"robust_se": True}):
        with pytest.raises(ArgumentError, match="bootstrap"):
            run(*fits, **options)


def test_refits_are_those_of_statsmodels(pair):
    refitter = problem_of(*pair).problem.outcome.refitter(with_roots=True)
    drawn = np.random.default_rng(4).integers(1, 41, size=(3, 40))
    counts = np.array([np.bincount(groups, minlength=41)[D["g"]] for groups in drawn])
    for groups, params in zip(drawn, refitter(counts)[0], strict=True):
        frame = pd.concat([D[D["g"] == g].assign(g=k) for k, g in enumerate(groups)])
        fit = smf.mixedlm("y ~ t + m + x", frame, groups="g", re_formula="~m").fit(gtol=1e-8)
        np.testing.assert_allclose(params[:4], fit.fe_params, atol=2e-4)
        theirs = np.array(list(fit.random_effects.values())).T
        np.testing.assert_allclose(params[4:84].reshape(2, 40)[:, groups - 1], theirs, atol=2e-3)
        roots = params[84:].reshape(2, 2, 40).transpose(2, 0, 1)[groups - 1]
        theirs = np.array(list(fit.random_effects_cov.values()))
        np.testing.assert_allclose(roots @ roots.swapaxes(1, 2), theirs, atol=1e-3)


def test_bootstrap_agrees_with_quasi_bayes(pair):
    drawn, resampled = run(*pair), run(*pair, boot=True)
    assert resampled.n_failed == 0
    assert abs(resampled.d0 - drawn.d0) < 0.2 * drawn.d0_sims.std()
    assert resampled.d0_sims.std() == pytest.approx(drawn.d0_sims.std(), rel=0.15)


def test_bootstrap_at_zero_variances_and_with_a_rare_category():
    rng = np.random.default_rng(5)
    d = D.assign(m=D["t"] + rng.normal(size=len(D)), rare=np.where(D["g"] == 1, "b", "a"))
    result = run(mixed("m ~ t + rare", d, "~t"), mixed("y ~ t + m + rare", d), boot=True)
    assert result.n_failed == 0


@pytest.mark.parametrize("term", ["m", "I(m**2)"])
def test_group_means_match_a_direct_formula(pair, term, monkeypatch):
    """The formula is for independent models, so their covariance is held at zero."""
    monkeypatch.setattr("pymediate.analyses.setup.find_coupling", lambda *_: None)
    model_y = mixed(f"y ~ t + x + {term}", random=f"~{term}")
    setup = problem_of(pair[0], model_y, covariates={"x": 0.5})
    result = run(pair[0], model_y, covariates={"x": 0.5}, sims=4000)
    root, params = setup.covariance_root(), setup.problem.params
    p = params + np.random.default_rng(6).normal(size=(20000, root.shape[1])) @ root.T
    low = (p[:, [0]] + 0.5 * p[:, [2]]) + p[:, 4:44]
    high, slope = low + p[:, [1]] + p[:, 44:84], p[:, [87]] + p[:, -40:]
    acme = slope * (high - low if term == "m" else high**2 - low**2)
    table = by_group(result)
    assert (np.abs(table["estimate"] - acme.mean(axis=0)) < Z * acme.std(axis=0) / 57).all()
    np.testing.assert_allclose(table["std_error"], acme.std(axis=0), rtol=0.1)


def test_mixed_mediator_with_a_probit_outcome(pair):
    model_y = smf.probit("event ~ t + m", D).fit(disp=0)
    setup, result = problem_of(pair[0], model_y), run(pair[0], model_y, sims=4000)
    root, g = setup.covariance_root(), D["g"].to_numpy() - 1
    p = setup.problem.params + np.random.default_rng(7).normal(size=(4000, root.shape[1])) @ root.T
    low = p[:, [0]] + p[:, [2]] * D["x"].to_numpy() + p[:, 4 + g]
    scale = np.sqrt(1 + p[:, [86]] ** 2 * np.exp(p[:, [3]]))
    ends = [p[:, [84]] + p[:, [86]] * m for m in (low, low + p[:, [1]] + p[:, 44 + g])]
    acme = (special.ndtr(ends[1] / scale) - special.ndtr(ends[0] / scale)).mean(axis=1)
    assert abs(result.d0 - acme.mean()) < Z * result.d0_sims.std() / 44


@pytest.mark.parametrize("random", ["1", "~t", "~t + x"])
@pytest.mark.parametrize("outcome", ["event ~ t + m", "y ~ t + I(m**2)"])
def test_the_bootstrap_averages_over_each_groups_coefficients(random, outcome):
    """Given its group's data, a row's mediator is normal, and both means have closed forms."""
    is_probit = outcome.startswith("event")
    model_y = smf.probit(outcome, D).fit(disp=0) if is_probit else smf.ols(outcome, D).fit()
    model_m = smf.mixedlm("m ~ t + x", D, groups="g", re_formula=random).fit(method="powell")
    mediator, (b0, _, b2) = problem_of(model_m, model_y).problem.models[0], model_y.params
    g, size, ends = D["g"].to_numpy() - 1, model_m.model.k_re, []
    for t in (0, 1):
        x = np.column_stack([np.ones(len(D)), np.full(len(D), t), D["x"]])
        mean = x @ mediator.params[:3] + (
            x[:, :size] * mediator.params[4:].reshape(-1, 40).T[g]
        ).sum(1)
        own = np.einsum("ij,ijk->ik", x[:, :size], mediator.conditional_roots[g])
        variance = np.exp(mediator.params[3]) + (own**2).sum(axis=1)
        probit = special.ndtr((b0 + b2 * mean) / np.sqrt(1 + b2**2 * variance))
        ends.append(np.mean(probit if is_probit else b2 * (mean**2 + variance)))
    result = plug_in(model_m, model_y)
    assert abs(result.d0 - (ends[1] - ends[0])) < 0.003 * result.d0_sims.std()


@pytest.mark.parametrize("code", ["C(t)", "C(Q('t'))"])
def test_a_random_term_for_each_category(pair, code):
    ours = plug_in(mixed("m ~ t + x", random=f"0 + {code}"), pair[1])
    np.testing.assert_allclose(estimates(ours), estimates(plug_in(*pair)), rtol=1e-4)


@pytest.mark.parametrize("boot", [False, True])
def test_a_weighted_mediator_of_groups(boot):
    groups, members = two_levels()
    weights = np.exp(2 * groups["m"] * groups["t"])
    model_m, model_y = smf.wls("m ~ t", groups, weights=weights).fit(), mixed("y ~ t + m", members)
    result = run(model_m, model_y, boot=boot, sims=2000)
    a, b = model_m.params["t"], model_y.params["m"]
    assert result.d0 == pytest.approx(a * b, abs=0.02)
    error = np.hypot(a * model_y.bse["m"], b * model_m.HC3_se["t"])
    assert result.d0_sims.std() == pytest.approx(error, rel=0.12)
    assert "only to fit it" in result.notes[0]


def test_categories_on_either_side(pair):
    d = D.assign(level=pd.qcut(D["y"], 3, labels=False), k=pd.qcut(D["m"], 3, labels=False))
    model_y = OrderedModel.from_formula("level ~ t + m", d).fit(method="bfgs", disp=0)
    result = run(mixed("m ~ t + x", d), model_y)
    table = by_group(result)
    assert len(table) == 120
    np.testing.assert_allclose(table.groupby("group")["estimate"].sum(), 0, atol=1e-5)
    result.plot(by="group", effect_type="total")
    model_m = OrderedModel.from_formula("k ~ t + x", d).fit(method="bfgs", disp=0)
    model_y = mixed("y ~ t + k + x", d, "~k")
    shift = np.subtract(*(model_m.predict(d.assign(t=t)).to_numpy() @ [0, 1, 2] for t in (1, 0)))
    slopes = model_y.fe_params["k"] + d["g"].map(lambda g: model_y.random_effects[g]["k"])
    assert plug_in(model_m, model_y).d0 == pytest.approx(np.mean(shift * slopes), rel=1e-3)


def test_group_out():
    d = D.assign(h=np.arange(len(D)) % 25)
    fits = mixed("m ~ t + x", d, "~t"), mixed("y ~ t + m + x", d, groups="h")
    first, second = run(*fits), run(*fits, group_out="g")
    assert (len(by_group(first)), len(by_group(second))) == (25, 40)
    sizes = d.groupby("g").size()
    sample = run(*fits, group_out="model_m", target="sample")
    assert np.average(by_group(sample)["estimate"], weights=sizes) == pytest.approx(sample.d0)
    with pytest.raises(ArgumentError, match="The choices are"):
        run(*fits, group_out="school")
    with pytest.raises(ModelError, match="crossed"):
        plug_in(*fits)


def test_missing_rows_and_dropobs():
    d = D.assign(y=D["y"].mask((D.index % 7 == 0) | (D["g"] == 3)))
    model_m, model_y = mixed("m ~ t + x", d, "~t"), mixed("y ~ t + m + x", d, missing="drop")
    with pytest.raises(DataError, match="dropobs"):
        run(model_m, model_y)
    clean = run(mixed("m ~ t + x", d.dropna(), "~t"), mixed("y ~ t + m + x", d.dropna()))
    assert_same(run(model_m, model_y, dropobs=True), clean, tolerance=1e-3)


def test_a_fit_that_stopped_short_is_finished(pair):
    rough = smf.mixedlm("m ~ t + x", D, groups="g", re_formula="~t").fit(method="nm", maxiter=1)
    result = run(rough, pair[1])
    assert_same(result, run(*pair), tolerance=1e-3)
    assert "short of its greatest" in result.notes[0]


def test_table_and_plot(pair):
    result = pickle.loads(pickle.dumps(run(*pair, sims=200)))
    columns = list(result.tidy().columns)
    assert list(result.tidy(by="group").columns) == [*columns[:2], "group", *columns[2:]]
    ax = result.plot(by="group", effect_type="indirect")
    np.testing.assert_array_equal(ax.lines[1].get_xdata(), by_group(result)["estimate"])
    assert [label.get_text() for label in ax.get_yticklabels()] == [str(g) for g in range(1, 41)]


@pytest.mark.parametrize("boot", [False, True])
def test_too_many_draws_of_the_groups_are_refused(boot):
    members = two_levels()[1].assign(t=lambda d: np.arange(len(d)) % 2)
    members["m"] += np.random.default_rng(0).normal(size=len(members))
    with pytest.raises(ArgumentError, match="past the limit of 250,000,000"):
        run(mixed("m ~ t", members), mixed("y ~ t + m", members), sims=10**6, boot=boot)


def test_refusals(pair):
    with pytest.raises(ArgumentError, match="quasi-bayes"):
        plug_in(*pair).tidy(by="group")
    with pytest.raises(ArgumentError, match="conditions on these groups"):
        plug_in(*pair, target="sample")
    with pytest.raises(ModelError, match="one grouping factor"):
        run(mixed("m ~ t", D.assign(c=D.index % 2), "1", vc_formula={"c": "0 + C(c)"}), pair[1])
    with pytest.raises(ModelError, match="fixed formula"):
        run(mixed("m ~ t", D, "~I(2 * x)"), pair[1])
    d = D.assign(tm=D["t"] * D["m"])
    with pytest.raises(ModelError, match="computed from"):
        run(pair[0], mixed("y ~ t + m", d, "~tm"))


def test_binary_mediator_of_groups_given_as_a_vector():
    groups, members = (f.assign(m=(f["m"] > 0.1).astype(int)) for f in two_levels())
    groups["t"] = groups["g"] % 2
    members["t"] = members["g"] % 2
    model_m = smf.logit("m ~ t", groups).fit(disp=0)
    model_y = mixed("y ~ t + m", members, groups=members["g"].to_numpy(), missing="drop")
    shift = groups.groupby("t")["m"].mean().diff().iloc[1]
    assert plug_in(model_m, model_y).d0 == pytest.approx(shift * model_y.params["m"], rel=1e-5)


def test_the_group_mean_of_the_mediator_is_refused_when_groups_are_treated():
    rng, g = np.random.default_rng(0), np.arange(400) // 10
    rows = pd.DataFrame(
        {"g": g, "t": g % 2, "m": g % 2 + rng.normal(size=40)[g] + rng.normal(size=400)}
    )
    rows["context"] = rows.groupby("g")["m"].transform("mean")
    rows["y"] = rows["m"] + rows["context"] + rng.normal(size=40)[g] + rng.normal(size=400)
    fits = [smf.mixedlm(f, rows, groups="g").fit() for f in ("m ~ t", "y ~ t + m + context")]
    with pytest.raises(ModelError, match="context is the group mean"):
        mediate(*fits, treat="t")


@pytest.mark.parametrize("seed", range(4))
def test_a_few_groups_never_narrow_an_ordinary_models_draws(seed):
    rng, g = np.random.default_rng(seed), np.arange(240) % 3
    rows = pd.DataFrame({"g": g, "t": rng.integers(2, size=240)})
    rows["m"] = rows["t"] + rng.normal(size=240)
    rows["y"] = rows["m"] + g + 0.05 * rng.normal(size=240)
    model_m, model_y = (
        smf.ols("m ~ t", rows).fit(),
        smf.mixedlm("y ~ t + m", rows, groups="g").fit(),
    )
    result = mediate(model_m, model_y, treat="t", sims=2000, rng=1)
    assert result.d0_sims.std() > 0.94 * model_m.bse["t"]


def coupled(groups, size, slope_on="m", seed=0):
    """The two paths have the mean 0.3 and the covariance 0.2, so that the ACME is 0.29."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    a, other, u, v = rng.normal(0, 0.5, (4, groups))[:, g]
    b, t = 0.8 * a + 0.6 * other, rng.integers(2, size=len(g))
    m = (0.3 + a) * t + u + rng.normal(size=len(g))
    own = b * m if slope_on == "m" else b * t * m
    y = 0.2 * t + 0.3 * m + own + v + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "t": t, "m": m, "y": y}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("slope_on", ["m", "t:m"])
def test_the_acme_holds_the_covariance_of_the_slopes(slope_on, boot):
    d = coupled(1000, 10, slope_on)
    fits = lmer("m ~ t + (t | g)", d), lmer(f"y ~ t * m + ({slope_on} | g)", d)
    result = run(*fits, boot=boot, sims=100)
    for name, truth in {"d1": 0.29, "z0": 0.2, "tau": 0.49}.items():
        draws = getattr(result, f"{name}_sims")
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.12


def test_coupled_slopes_keep_groups_units_and_follow_ups_consistent():
    d = coupled(60, 12)

    def analyse(frame):
        fits = lmer("m ~ t + (t | g)", frame), lmer("y ~ t + m + (m | g)", frame)
        return run(*fits, target="sample", sims=4000)

    result = analyse(d)
    assert by_group(result)["estimate"].mean() == pytest.approx(result.d0)
    moved = analyse(d.assign(m=1000 * d["m"] + 500, g=-d["g"]))
    assert moved.d0 == pytest.approx(result.d0, abs=0.1 * result.d0_sims.std())
    fixed = controlled_direct(result, 0).tidy()["estimate"]
    assert fixed.iloc[0] == pytest.approx(result.z0, abs=0.1 * result.z0_sims.std())


def test_the_covariance_of_the_slopes_does_not_depend_on_where_zero_is():
    def acme(frame):
        fits = lmer("m ~ t + (t | g)", frame), lmer("y ~ t + m + (m | g)", frame)
        return run(*fits, boot=True, sims=20).d0

    d = coupled(200, 8)
    assert acme(d.assign(t=d["t"] + 50, m=d["m"] + 100)) == pytest.approx(acme(d), rel=1e-3)


@pytest.mark.parametrize("groups", [("room", "g"), ("g", "room")])
def test_slopes_vary_together_between_nested_groups(groups):
    d = coupled(800, 40).assign(room=lambda d: d.index // 10)
    result = run(
        *map(lmer, [f"m ~ t + (t | {groups[0]})", f"y ~ t + m + (m | {groups[1]})"], [d, d])
    )
    assert abs(result.d0 - 0.29) < 3 * result.d0_sims.std() < 0.07


def test_a_lognormal_mediator_s_intercept_varies_with_the_outcome_s_slope():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(3000), 4)
    u, other, v = rng.normal(0, 0.5, (3, 3000))[:, g]
    b, t = 0.3 + 0.8 * u + 0.6 * other, rng.integers(2, size=len(g))
    m = np.exp(0.5 * t + u + rng.normal(0, 0.5, len(g)))
    d = pd.DataFrame({"g": g, "t": t, "m": m, "y": 0.2 * t + b * m + v + rng.normal(size=len(g))})
    fits = lmer("log(m) ~ t + (1 | g)", d), lmer("y ~ t + m + (m | g)", d)
    result, truth = run(*fits, sims=100), np.mean(b * np.exp(u + 0.125)) * np.expm1(0.5)
    assert abs(result.d0 - truth) < 3 * result.d0_sims.std() < 0.08
    assert abs(result.z0 - 0.2) < 3 * result.z0_sims.std() < 0.08


def test_a_zero_variance_among_others_converges():
    d = coupled(1000, 8).sort_index()
    gain = lmer("y ~ t + m + (t + m | g)", d).llf - lmer("y ~ t + m + (m | g)", d).llf
    assert 0 <= gain < 6
