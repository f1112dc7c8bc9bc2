"""A twin of each example in R's help pages and JSS vignette for `mediate` and its follow-ups.

The vignette's two `glmer` models of `student` are in test_multilevel_glmm.py.
"""

import runpy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import amelidiate, mediate, mediations, medsens, test_modmed, test_tmint
from pymediate.models import glmer
from r_reference.reference import RModel, data
from tests.kinds import glm
from tests.support import EFFECTS, Z, assert_agrees, estimates, standard_errors

pytestmark = pytest.mark.filterwarnings("ignore:::mixedlm")
JOBS, FRAMING = "+ econ_hard + sex + age", "+ age + educ + gender + income"
FITTERS = {
    "lm": lambda formula, d: smf.ols(formula, d).fit(),
    "binomial": glm("binomial", "probit").fit,
    "polr": lambda formula, d: OrderedModel.from_formula(formula, d).fit(
        method="bfgs", maxiter=500, disp=False
    ),
    "rq": lambda formula, d: smf.quantreg(formula, d).fit(),
    "glmer": lambda formula, d: glmer(formula, d, link="probit"),
    "lmer": lambda formula, d: smf.mixedlm(formula.partition(" + (1")[0], d, groups="SCH_ID").fit(),
}


@cache
def frame(name):
    d = data(name)
    if name != "jobs":
        return d
    return d.assign(
        treat_cont=d["treat"] + np.sqrt(2) * np.sin(np.arange(1, len(d) + 1)),
        job_disc=d["job_disc"].astype("category").cat.as_ordered(),
    )


def in_r(value):
    if isinstance(value, dict):
        return f"list({', '.join(f'{name} = {in_r(one)}' for name, one in value.items())})"
    return str(value).upper() if isinstance(value, bool) else repr(value)


@dataclass(frozen=True)
class Example:
    """Two models in the form of `example_fits` in scripts/follow_up.R, and `mediate`'s options."""

    dataset: str
    model_m: str
    model_y: str
    options: tuple = ()
    sims: int = 50

    @property
    def arguments(self):
        return {"treat": "treat", "mediator": self.model_m.split()[0]} | dict(self.options)

    def ours(self, **more):
        fits = []
        for model in (self.model_m, self.model_y):
            formula, family, *rest = model.split("; ")
            fits.append(FITTERS[family](formula, frame(rest[1] if rest[1:] else self.dataset)))
        return mediate(*fits, **{"target": "sample", "rng": 1} | self.arguments | more)

    def theirs(self, r, function, *more):
        names = {name: name.replace("_se", "SE").replace("_", ".") for name in self.arguments}
        given = {names[name]: value for name, value in self.arguments.items()}
        arguments = in_r(given | {"sims": self.sims})[len("list(") : -1]
        unused = RModel("late ~ 1" if self.dataset == "student" else "treat ~ 1")
        return r.about(function, self.dataset, unused, self.model_m, self.model_y, arguments, *more)


def example(dataset, model_m, model_y, sims=50, **options):
    return Example(dataset, model_m, model_y, tuple(options.items()), sims)


B, C = f"job_seek ~ treat {JOBS}; lm", f"depress2 ~ treat + job_seek {JOBS}; lm"
MODERATED = (
    "job_seek ~ treat * age + econ_hard + sex; lm",
    "depress2 ~ treat * job_seek * age + econ_hard + sex; lm",
)
ORDERED = (
    f"job_disc ~ treat {JOBS}; polr; probit",
    f"work1 ~ treat + job_disc {JOBS}; binomial; probit",
)
EMO, SENT = f"emo ~ treat {FRAMING}; lm", f"cong_mesg ~ emo + treat {FRAMING}; binomial; probit"
BY_AGE = (
    "emo ~ treat * age + educ + gender + income; lm",
    "cong_mesg ~ emo + treat * age + emo * age + educ + gender + income; binomial; probit",
)
BY_CONDITION = EMO.replace("treat", "cond"), SENT.replace("treat", "cond")
EXAMPLES = {
    "help: linear": example("jobs", B, C),
    "help: bootstrap": example("jobs", B, C, boot=True),
    "help: interaction": example("jobs", B, C.replace("treat +", "treat *")),
    "help: age 20": example("jobs", *MODERATED, covariates={"age": 20}),
    "help: age 70": example("jobs", *MODERATED, covariates={"age": 70}),
    "help: continuous treatment": example(
        *("jobs", B.replace("treat", "treat_cont"), C.replace("treat", "treat_cont")),
        treat="treat_cont",
        treat_value=4,
        control_value=-2,
    ),
    "help: categorical treatment": example(
        *("jobs", "job_seek ~ educ + sex; lm", "depress2 ~ educ + job_seek + sex; lm"),
        treat="educ",
        control_value="gradwk",
        treat_value="somcol",
    ),
    "help: ordered mediator, bootstrap": example("jobs", *ORDERED, sims=20, boot=True),
    "help: median": example("jobs", B, C.replace("lm", "rq; 0.5")),
    "help: multilevel": example(
        "jobs",
        "job_dich ~ treat + econ_hard + (1 | educ); glmer; probit",
        "work1 ~ treat + job_dich + econ_hard + (1 + treat | occp); glmer; probit",
        group_out="educ",
    ),
    "JSS: robust": example("framing", EMO, SENT, 100, robust_se=True),
    "JSS: bootstrap": example("framing", EMO, SENT, boot=True),
    "JSS: interaction": example(
        "framing", EMO, SENT.replace("emo +", "emo *"), 100, robust_se=True
    ),
    "JSS: age 20": example("framing", *BY_AGE, covariates={"age": 20}),
    "JSS: age 60": example("framing", *BY_AGE, covariates={"age": 60}),
    "JSS: conditions 2 and 3": example(
        "framing", *BY_CONDITION, treat="cond", control_value="2", treat_value="3"
    ),
    "JSS: conditions 1 and 4": example(
        "framing", *BY_CONDITION, treat="cond", control_value="1", treat_value="4"
    ),
    "JSS: schools": example(
        "student",
        "smorale ~ free + catholic + coed; lm; none; school",
        "late ~ free + smorale + catholic + coed + gender + income + pared + (1 | SCH_ID); lmer",
        sims=10,
        treat="free",
        control_value=3,
        treat_value=4,
    ),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def assert_prints_and_plots(result):
    assert f"{result.nobs}" in result.summary()
    points = [line.get_xdata()[0] for line in result.plot().lines if len(line.get_xdata()) == 1]
    assert result.tau_coef in points


@pytest.mark.parametrize("name", EXAMPLES)
def test_mediate(r, name):
    twin = EXAMPLES[name]
    result = twin.ours(sims=300)
    spread = "same" if twin.model_m.endswith("lm") and "boot" not in name else "narrower"
    assert_agrees(result, twin.theirs(r, "oracle_example"), twin.sims, spread=spread)
    assert_prints_and_plots(result)
    if "multilevel" in name:
        assert list(result.tidy(by="group")["group"].unique()) == list(
            data("jobs")["educ"].cat.categories
        )
        assert len(result.plot(by="group").get_yticks()) == 5


@pytest.mark.parametrize("robust_se", [False, True])
def test_ordered_mediator_under_quasi_bayes(r, robust_se):
    """This example of the help page fails in R, so its bootstrap is the reference."""
    twin = EXAMPLES["help: ordered mediator, bootstrap"]
    result = twin.ours(boot=False, robust_se=robust_se)
    answer = twin.theirs(r, "oracle_example")
    assert_agrees(replace(result, method="bootstrap"), answer, twin.sims, spread="narrower")
    assert_prints_and_plots(result)


@pytest.mark.parametrize("by_arm", [False, True])
def test_mediate_with_a_gam(r, by_arm):
    """The two programs' smooths differ, so their estimates are only close."""
    d, smooth = frame("jobs"), "s(job_seek, bs = 'cr')"
    columns, options = d[["job_seek"]], {"boot": True}
    if by_arm:
        smooth = "s(job_seek, by = treat) + s(job_seek, by = control)"
        columns, options = (
            pd.get_dummies(d["treat"]).mul(d["job_seek"], axis=0),
            {**options, "control": "control"},
        )
    twin = example("jobs", B, f"depress2 ~ treat + {smooth} {JOBS}; gam", 3, **options)
    answer, size = twin.theirs(r, "oracle_example"), columns.shape[1]
    knots = [{"spacing": "equal"} for _ in range(size)]
    smoother = BSplines(columns.to_numpy(), df=[6] * size, degree=[3] * size, knot_kwds=knots)
    model_y = GLMGam.from_formula(
        f"depress2 ~ treat {JOBS}", d, smoother=smoother, alpha=[10] * size
    )
    model_m = smf.ols(B.partition(";")[0], d).fit()
    result = mediate(model_m, model_y.fit(), treat="treat", boot=True, sims=100, rng=1)
    theirs = np.array([answer[name][0] for name in EFFECTS])
    assert (np.abs(estimates(result) - theirs) < 0.5 * standard_errors(result)).all()
    assert_prints_and_plots(result)


@pytest.mark.parametrize(
    "twin",
    [
        EXAMPLES["help: linear"],
        EXAMPLES["help: interaction"],
        # With a covariate that only the mediator has, both models' coefficients move with rho.
        example("framing", EMO, "immigr ~ treat * emo + educ + p_harm; lm", 2),
    ],
    ids=["help", "interaction", "other covariates"],
)
def test_medsens_of_linear_models(r, twin):
    answer = twin.theirs(r, "oracle_medsens", "rho.by = 0.25, eps = 1e-22, effect.type = 'both'")
    ours = medsens(twin.ours(), 0.25, eps=0.01, effect_type="both")
    for name in ("rho", "d0", "d1", "z0", "z1", "R2star.prod", "R2tilde.prod", "r.square.y"):
        field = getattr(ours, name.lower().replace(".", "_"))
        np.testing.assert_allclose(field, answer[name], rtol=0, atol=1e-7)
    for name in ("lower.d0", "upper.d0", "lower.d1", "upper.d1"):
        assert getattr(ours, name.replace(".", "_"))[3] == pytest.approx(answer[name][3], abs=1e-7)
    assert (np.abs(ours.err_cr_d - np.array(answer["err.cr.d"])) < 0.25).all()
    assert "ADE" in ours.summary()
    assert ours.plot().lines
    assert ours.plot(sens_par="R2", r_type="total", sign_prod="positive").collections


def test_medsens_meets_the_documented_values():
    ours = medsens(EXAMPLES["help: linear"].ours())
    np.testing.assert_allclose(
        ours.d0[[4, 9, 14]], [0.01622841, -0.01574465, -0.0477177], atol=1e-8
    )
    np.testing.assert_allclose(
        [ours.lower_d0[9], ours.upper_d0[9]], [-0.04016806, 0.00867877], atol=1e-8
    )


@pytest.mark.parametrize("name", ["help: categorical treatment", "JSS: robust"])
def test_medsens_where_r_is_wrong(r, name):
    """R's own `mediate` is then the reference at rho = 0, and its R-squares are still right."""
    twin = EXAMPLES[name]
    answer = twin.theirs(r, "oracle_medsens", "rho.by = 0.5, sims = 5, eps = 0.01")
    ours, (estimate, error, _) = medsens(twin.ours(), 0.5), twin.theirs(r, "oracle_example")["d0"]
    assert abs(ours.d0[1] - estimate) < Z * error / np.sqrt(twin.sims)
    np.testing.assert_allclose(ours.r2tilde_prod, answer["R2tilde.prod"], atol=1e-5)
    assert ours.plot(sens_par="R2", r_type="total").collections


def assert_limits_agree(ours, theirs, error, sims, level=0.95):
    tail = (1 - level) / 2
    noise = np.sqrt(tail * (1 - tail) / sims) / stats.norm.pdf(stats.norm.ppf(tail)) * error
    assert (np.abs(np.subtract(ours, theirs)) < Z * noise).all()


@pytest.mark.parametrize("name", ["help: interaction", "JSS: interaction"])
def test_interaction(r, name):
    twin = replace(EXAMPLES[name], sims=200)
    answer, ours = twin.theirs(r, "oracle_tmint"), test_tmint(twin.ours(sims=5000), conf_level=0.95)
    error = ours.tidy()["std_error"].item()
    assert abs(ours.statistic - answer["statistic"][0]) < Z * error / np.sqrt(twin.sims)
    assert_limits_agree(ours.conf_int, answer["low"] + answer["high"], error, twin.sims)


@pytest.mark.parametrize(
    ("twin", "age"),
    [(example("jobs", *MODERATED, 2), 70), (example("framing", *BY_AGE, 2), 60)],
    ids=["help", "JSS"],
)
def test_moderation(r, twin, age):
    """R's draws are independent, so only its statistics are comparable, within their own error."""
    answer = twin.theirs(r, "oracle_modmed", f"list(age = 20), list(age = {age}), sims = 100")
    ours = test_modmed(twin.ours(), {"age": 20}, {"age": age}, sims=3000)
    error = np.subtract(answer["high"], answer["low"]) / (2 * 1.96) / np.sqrt(100)
    assert len(ours) == len(error)
    assert (np.abs(ours.statistic - answer["statistic"]) < Z * error).all()


def two_datasets():
    """The twin of `example_datasets` in scripts/follow_up.R."""
    d = data("framing")
    shift = np.sin(np.arange(1, len(d) + 1))
    moved = d.assign(emo=d["emo"] + shift, p_harm=d["p_harm"] + shift)
    return {"T1": d.assign(T1=d["treat"]), "T2": moved.assign(T2=d["treat"])}


@pytest.mark.parametrize(
    ("mediators", "outcomes", "family"),
    [
        (["emo", "p_harm"], ["immigr", "anti_info"], "gaussian"),
        (["emo"], ["cong_mesg"], "binomial"),
    ],
)
def test_mediations(r, mediators, outcomes, family):
    names = (f"c({', '.join(map(repr, given))})" for given in (mediators, outcomes))
    text = "{}, {}, 'age + income', c('gaussian', '{}'), sims = 50".format(*names, family)
    answer = r.about("oracle_mediations", "framing", RModel("treat ~ 1"), text)
    ours = mediations(
        *(two_datasets(), ["T1", "T2"], mediators, outcomes, "age + income", ["gaussian", family]),
        conf_level=0.9,
        rng=1,
    )
    assert list(ours) == list(dict.fromkeys(key.rpartition(".")[0] for key in answer))
    for label, result in ours.items():
        assert_agrees(result, {name: answer[f"{label}.{name}"] for name in EFFECTS}, 50)
        assert label in ours.summary()
    assert [ax.get_title("left") for ax in ours.plot()] == list(ours)


def test_amelidiate(r):
    """R tells imputations apart only if their treatments have different names."""
    text = "'emo', 'immigr', 'age + income', conf.level = 0.9, sims = 200"
    answer = r.about("oracle_amelidiate", "framing", RModel("treat ~ 1"), text)
    batch = mediations(
        two_datasets(),
        ["treat"] * 2,
        "emo",
        "immigr",
        "age + income",
        conf_level=0.9,
        sims=5000,
        rng=1,
    )
    pooled = amelidiate(batch)
    for name, field in [("d0", "d0"), ("z0", "z0"), ("tau", "tau.coef")]:
        error, ours = (
            getattr(pooled, f"{name}_sims").std(),
            getattr(pooled, field.replace(".", "_")),
        )
        assert abs(ours - answer[field][0]) < Z * error / np.sqrt(400)
        assert_limits_agree(getattr(pooled, f"{name}_ci"), answer[f"{name}.ci"], error, 400, 0.9)
    assert_prints_and_plots(pooled)


def test_the_vignette_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vignette = runpy.run_path(str(Path(__file__).parent.parent / "vignettes" / "r_package.py"))
    vignette["main"](sims=20)
    printed = capsys.readouterr().out
    for title in ("Sensitivity Analysis", "Moderated Mediation", "Interaction", "Imputations"):
        assert title in printed
    assert (tmp_path / "r_package_sensitivity.png").stat().st_size > 10_000
