"""Agreement with R: deterministic values to 1e-6, simulated ones within Monte Carlo error."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from pymediate import mediate
from pymediate.engine.affine import NormalPredictor
from r_reference.reference import RModel, data
from tests.kinds import GLMS, IN_R, LOGIT, OLS, ONE_OF_EACH, PROBIT, formulas, glm
from tests.support import EFFECTS, Z, assert_agrees, estimates, plug_in, problem_of

SIMULATED = data("glm")


@cache
def fit(kind, formula):
    return kind.fit(formula, SIMULATED)


@pytest.mark.parametrize(("kind_m", "kind_y"), list(product(IN_R, IN_R)), ids=str)
def test_every_pair_under_quasi_bayes(r, kind_m, kind_y):
    formula_m, formula_y = formulas(kind_m, kind_y)
    arguments = {"treat": "t", "mediator": f"m_{kind_m.support}"}
    answer = r.mediate("glm", kind_m.in_r(formula_m), kind_y.in_r(formula_y), sims=150, **arguments)
    fits = fit(kind_m, formula_m), fit(kind_y, formula_y)
    result = mediate(*fits, target="sample", rng=1, **arguments)
    assert_agrees(result, answer, 150, spread="same" if kind_m.support == "real" else "narrower")


@pytest.mark.parametrize(("kind_m", "kind_y"), list(product(ONE_OF_EACH, ONE_OF_EACH)), ids=str)
def test_families_under_the_bootstrap(r, kind_m, kind_y):
    formula_m, formula_y = formulas(kind_m, kind_y, "*")
    arguments = {"treat": "t", "mediator": f"m_{kind_m.support}", "boot": True}
    answer = r.mediate("glm", kind_m.in_r(formula_m), kind_y.in_r(formula_y), sims=100, **arguments)
    fits = fit(kind_m, formula_m), fit(kind_y, formula_y)
    result = mediate(*fits, target="sample", rng=1, **arguments)
    assert_agrees(result, answer, 100, spread="same" if kind_m is OLS else "narrower")


@pytest.mark.parametrize(
    ("kind", "weights"),
    [(kind, "") for kind in IN_R] + [(kind, "w") for kind in IN_R if kind in (OLS, *GLMS)],
    ids=str,
)
def test_coefficients_and_covariances_equal_sandwich(r, kind, weights):
    formula_m, formula_y = formulas(OLS, kind)
    answer = r.about("oracle_covariances", "glm", kind.in_r(formula_y, weights), "school")
    column = SIMULATED[weights] if weights else None
    fits = OLS.fit(formula_m, SIMULATED, column), kind.fit(formula_y, SIMULATED, column)
    setup = problem_of(*fits, cluster="school")
    model, clustered = setup.problem.outcome, setup.uncertainty.sample
    np.testing.assert_allclose(model.params, answer["coefficients"], rtol=1e-6)
    # Under sampling weights there is no model-based covariance.
    for name in ["HC0", "HC1", "HC2", "HC3", "cluster"] + ["model"] * (not weights):
        sample = clustered if name == "cluster" else replace(clustered, clusters=None)
        root, theirs = model.covariance_root(name, sample), np.reshape(answer[name], (4, 4))
        scale = np.sqrt(np.outer(np.diag(theirs), np.diag(theirs)))
        np.testing.assert_allclose(root @ root.T / scale, theirs / scale, rtol=0, atol=1e-6)


JOBS = "+ econ_hard + sex + age + educ + income"
FRAMING = "+ age + educ + gender + income"
ANALYSES = {
    "jobs linear": ("jobs", OLS, "job_seek ~ treat", OLS, "depress2 ~ treat + job_seek", {}),
    "jobs interaction": ("jobs", OLS, "job_seek ~ treat", OLS, "depress2 ~ treat * job_seek", {}),
    "jobs probit": (
        *("jobs", OLS, "job_seek ~ treat", glm("binomial", "probit")),
        *("work1 ~ treat + job_seek", {}),
    ),
    "jobs binary mediator": (
        *("jobs", PROBIT, "job_dich ~ treat", OLS),
        *("depress2 ~ treat * job_dich", {}),
    ),
    "jobs fixed age": (
        *("jobs", OLS, "job_seek ~ treat * age", OLS, "depress2 ~ treat + job_seek * age"),
        {"covariates": {"age": 25}},
    ),
    "framing probit": ("framing", OLS, "emo ~ treat", PROBIT, "cong_mesg ~ emo + treat", {}),
    "framing robust": (
        *("framing", OLS, "emo ~ treat", PROBIT),
        *("cong_mesg ~ emo * treat", {"robustSE": True}),
    ),
    "framing conditions": (
        *("framing", OLS, "emo ~ cond", PROBIT, "cong_mesg ~ emo + cond"),
        {"treat": "cond", "control_value": "2", "treat_value": "3"},
    ),
    "framing continuous": (
        *("framing", OLS, "emo ~ p_harm", LOGIT, "cong_mesg ~ emo + p_harm"),
        {"treat": "p_harm", "control_value": 4, "treat_value": 7},
    ),
    "student clusters": (
        *("student", OLS, "late ~ catholic", OLS, "score ~ late + catholic"),
        {"treat": "catholic", "cluster": "SCH_ID", "sims": 200},
    ),
}


def run_both(r, name):
    dataset, kind_m, formula_m, kind_y, formula_y, extra = ANALYSES[name]
    covariates = {"jobs": JOBS, "framing": FRAMING, "student": "+ income"}[dataset]
    formula_m, formula_y = f"{formula_m} {covariates}", f"{formula_y} {covariates}"
    arguments = {"treat": "treat", "mediator": formula_m.split()[0], "sims": 1000} | extra
    answer = r.mediate(dataset, kind_m.in_r(formula_m), kind_y.in_r(formula_y), **arguments)
    sims, arguments["robust_se"] = arguments.pop("sims"), arguments.pop("robustSE", False)
    fits = kind_m.fit(formula_m, data(dataset)), kind_y.fit(formula_y, data(dataset))
    return mediate(*fits, target="sample", sims=10_000, rng=1, **arguments), answer, sims


@pytest.mark.parametrize("name", ANALYSES)
def test_real_analyses(r, name):
    result, answer, sims = run_both(r, name)
    assert_agrees(result, answer, sims, spread="narrower" if "binary" in name else "same")
    # A median's error is that of a mean times sqrt(pi / 2), here on the spread near the center.
    for ours, draws, effect in [
        (result.n0, result.n0_sims, "n0"),
        (result.n1, result.n1_sims, "n1"),
    ]:
        error = np.sqrt(np.pi / 2 / sims) * stats.iqr(draws, scale="normal")
        assert "binary" in name or abs(ours - answer[effect][0]) < Z * error


def test_a_wrong_estimator_fails(r, monkeypatch):
    """Putting the mediator's mean into a probit, as if it had no variance, must be caught."""

    def at_the_mean(self, params):
        lines, means = self.lines(params), self.mediator_means(params)
        for t, (s,) in self.scenarios:
            yield self.outcome.link.mean(lines[t][0] + lines[t][1] * means[s])

    monkeypatch.setattr(NormalPredictor, "values", at_the_mean)
    with pytest.raises(AssertionError):
        assert_agrees(*run_both(r, "framing probit"))


@pytest.mark.parametrize("join", ["+", "*"])
def test_linear_bootstrap_estimates_are_deterministic(r, join):
    pair = f"job_seek ~ treat {JOBS}", f"depress2 ~ treat {join} job_seek {JOBS}"
    arguments = {"treat": "treat", "mediator": "job_seek", "boot": True}
    answer = r.mediate("jobs", *map(RModel, pair), sims=300, **arguments)
    fits = [smf.ols(formula, data("jobs")).fit() for formula in pair]
    result = mediate(*fits, target="sample", rng=1, **arguments)
    # With an interaction, R's direct effects depend on its one draw of the mediator.
    count = 5 if join == "+" else 2
    theirs = [answer[name][0] for name in EFFECTS]
    np.testing.assert_allclose(estimates(result)[:count], theirs[:count], rtol=1e-6)
    assert_agrees(result, answer, 300)


def test_weights_and_clusters_together(r):
    pair = formulas(OLS, OLS, "*")
    arguments = {"treat": "t", "mediator": "m_real", "cluster": "school"}
    models = [OLS.in_r(formula, "w") for formula in pair]
    answer = r.mediate("glm", *models, sims=1000, **arguments)
    fits = [OLS.fit(formula, SIMULATED, SIMULATED["w"]) for formula in pair]
    assert_agrees(mediate(*fits, target="sample", sims=10_000, rng=1, **arguments), answer, 1000)


def test_bca_equals_the_boot_package(r):
    rows = SIMULATED[:60].assign(
        m=lambda d: np.exp(d.m_positive), y=lambda d: d.m + np.exp(d.y_positive_positive)
    )

    def acme(rows):
        a = smf.ols("m ~ t", rows).fit().params["t"]
        return a * smf.ols("y ~ t + m", rows).fit().params["m"]

    fits = smf.ols("m ~ t", rows).fit(), smf.ols("y ~ t + m", rows).fit()
    result = plug_in(*fits, sims=4000, boot_ci_type="bca", conf_level=0.9)
    left_out = [acme(rows.drop(index=label)) for label in rows.index]
    shares = r.bca_shares(acme(rows), result.d0_sims, left_out, 0.9)
    assert abs(shares[0] - 0.05) > 0.005
    # boot.ci reports its ranks to two decimals.
    np.testing.assert_allclose(result.d0_ci, np.quantile(result.d0_sims, shares), rtol=1e-4)
