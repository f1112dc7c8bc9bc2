"""The examples of R's `mediation`, from its help pages and from Tingley et al. (2014), in Python.

uv run vignettes/r_package.py [draws, by default 1000]

It covers `mediate` and what follows it up, and saves its figures as r_package_*.png. The
binomial mixed models need the extra `glmm`.
"""

import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pymediate
from pymediate.datasets import load
from pymediate.models import glmer

JOBS, FRAMING = "econ_hard + sex + age", "age + educ + gender + income"


def lm(formula, data):
    return smf.ols(formula, data).fit()


def probit(formula, data):
    return smf.glm(formula, data, family=sm.families.Binomial(sm.families.links.Probit())).fit()


def show(title, result):
    print(f"\n{'#' * 4} {title}\n\n{result}")
    return result


def save(name, ax):
    ax.figure.savefig(f"r_package_{name}.png", dpi=120)
    plt.close(ax.figure)


def linear_models(mediate, rng):
    """?mediate, example 1, with ?test.TMint, ?test.modmed and ?medsens."""
    jobs = load("jobs")
    b, c = lm(f"job_seek ~ treat + {JOBS}", jobs), lm(f"depress2 ~ treat + job_seek + {JOBS}", jobs)
    linear = show("Two linear models", mediate(b, c))
    save("effects", linear.plot())
    show("The same by the bootstrap", mediate(b, c, boot=True))
    show("How much confounding would undo them?", pymediate.medsens(linear, effect_type="both"))

    interacting = mediate(b, lm(f"depress2 ~ treat * job_seek + {JOBS}", jobs))
    show("With an interaction, each effect has two arms", interacting)
    show("Do the arms differ?", pymediate.test_tmint(interacting))

    b = lm("job_seek ~ treat * age + econ_hard + sex", jobs)
    d = lm("depress2 ~ treat * job_seek * age + econ_hard + sex", jobs)
    for age in (20, 70):
        show(f"At age {age}", mediate(b, d, covariates={"age": age}))
    show("Do the ages differ?", pymediate.test_modmed(mediate(b, d), {"age": 20}, {"age": 70}))

    jobs = jobs.assign(dose=jobs["treat"] + rng.normal(size=len(jobs)))
    b, c = lm(f"job_seek ~ dose + {JOBS}", jobs), lm(f"depress2 ~ dose + job_seek + {JOBS}", jobs)
    show("A continuous treatment", mediate(b, c, treat="dose", control_value=-2, treat_value=4))

    b, c = lm("job_seek ~ educ + sex", jobs), lm("depress2 ~ educ + job_seek + sex", jobs)
    levels = mediate(b, c, treat="educ", control_value="gradwk", treat_value="somcol")
    show("Two levels of a categorical treatment", levels)
    show("Its sensitivity", pymediate.medsens(levels, effect_type="both"))


def other_models(mediate):
    """?mediate, examples 2 to 5."""
    jobs = load("jobs")
    jobs["job_disc"] = jobs["job_disc"].astype("category").cat.as_ordered()
    ordered = OrderedModel.from_formula(f"job_disc ~ treat + {JOBS}", jobs, distr="probit")
    b = ordered.fit(method="bfgs", maxiter=500, disp=False)
    d = probit(f"work1 ~ treat + job_disc + {JOBS}", jobs)
    for options in ({}, {"robust_se": True}, {"boot": True}):
        show(f"An ordered mediator and a binary outcome {options or ''}", mediate(b, d, **options))

    b = lm(f"job_seek ~ treat + {JOBS}", jobs)
    median = smf.quantreg(f"depress2 ~ treat + job_seek + {JOBS}", jobs).fit(q=0.5)
    show("Effects on the median", mediate(b, median))

    by_arm = pd.get_dummies(jobs["treat"]).mul(jobs["job_seek"], axis=0)
    for title, columns in [("One smooth", jobs[["job_seek"]]), ("A smooth for each arm", by_arm)]:
        size = columns.shape[1]
        knots = [{"spacing": "equal"} for _ in range(size)]
        smoother = BSplines(columns.to_numpy(), [6] * size, [3] * size, knot_kwds=knots)
        formula = f"depress2 ~ treat + {JOBS}"
        gam = GLMGam.from_formula(formula, jobs, smoother=smoother, alpha=[10] * size).fit()
        show(title, mediate(b, gam, boot=True))

    b = glmer("job_dich ~ treat + econ_hard + (1 | educ)", jobs, link="probit")
    d = glmer("work1 ~ treat + job_dich + econ_hard + (1 + treat | occp)", jobs, link="probit")
    multilevel = show("Mixed models with different groups", mediate(b, d, group_out="educ"))
    by_group = multilevel.tidy(by="group").query("arm == 'average'")
    show("By group", by_group.pivot(index="group", columns="effect", values="estimate").round(4))
    save("groups", multilevel.plot(by="group", treatment="average"))


def framing_experiment(mediate):
    """Tingley et al., section 3: does anxiety carry a news story's effect on sending a message?"""
    framing = load("framing")
    emo = lm(f"emo ~ treat + {FRAMING}", framing)
    sent = probit(f"cong_mesg ~ emo + treat + {FRAMING}", framing)
    robust = show("Anxiety as the mediator", mediate(emo, sent, robust_se=True))
    save("framing", show("By the bootstrap", mediate(emo, sent, boot=True)).plot())

    sensitivity = show("Its sensitivity, on which R is wrong", pymediate.medsens(robust))
    _, (left, right) = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
    sensitivity.plot(left).set(title="Anxiety", ylim=(-0.2, 0.2))
    save("sensitivity", sensitivity.plot(right, sens_par="R2", r_type="total"))

    sent = probit(f"cong_mesg ~ emo * treat + {FRAMING}", framing)
    interacting = show("With an interaction", mediate(emo, sent, robust_se=True))
    show("Do the arms differ?", pymediate.test_tmint(interacting))

    emo = lm(f"emo ~ treat * age + {FRAMING}", framing)
    sent = probit(f"cong_mesg ~ (emo + treat) * age + {FRAMING}", framing)
    for age in (20, 60):
        show(f"At age {age}", mediate(emo, sent, covariates={"age": age}))
    show("Do the ages differ?", pymediate.test_modmed(mediate(emo, sent), {"age": 20}, {"age": 60}))

    emo = lm(f"emo ~ cond + {FRAMING}", framing)
    sent = probit(f"cong_mesg ~ emo + cond + {FRAMING}", framing)
    for control, treated in [(2, 3), (1, 4)]:
        result = mediate(emo, sent, treat="cond", control_value=control, treat_value=treated)
        show(f"Condition {treated} against {control}", result)


def students(mediate):
    """Tingley et al., section 4: a mediator of students, and then one of schools."""
    student, school, own = load("student"), load("school"), "gender + income + pared"
    attached = glmer(f"attachment ~ catholic + {own} + (1 | SCH_ID)", student)
    fights = glmer(f"fight ~ catholic * attachment + {own} + (1 + attachment | SCH_ID)", student)
    show("Attachment to school", mediate(attached, fights, treat="catholic"))

    morale = lm("smorale ~ free + catholic + coed", school)
    late = smf.mixedlm(f"late ~ free + smorale + catholic + coed + {own}", student, groups="SCH_ID")
    show("School morale", mediate(morale, late.fit(), treat="free", control_value=3, treat_value=4))


def batches(sims, rng):
    """?mediations and ?amelidiate, whose examples come without data."""
    framing, options = load("framing"), {"conf_level": 0.9, "sims": sims, "rng": rng}
    batch = pymediate.mediations(
        framing, ["tone", "eth"], ["emo", "p_harm"], ["immigr", "anti_info"], FRAMING, **options
    )
    acmes = batch.tidy().query("effect == 'acme' and arm == 'average'").set_index("label")
    show("Eight ACMEs", acmes[["estimate", "conf_low", "conf_high", "p_value"]].round(3))
    save("batch", batch.plot()[0])

    # A fifth of the mediator goes missing, and is drawn from its regression on a resample.
    is_lost, imputed = rng.uniform(size=len(framing)) < 0.2, []
    for _ in range(20):
        seen = framing[~is_lost].sample(frac=1, replace=True, random_state=rng)
        fit = lm(f"emo ~ treat + immigr + {FRAMING}", seen)
        drawn = rng.normal(fit.predict(framing), np.sqrt(fit.scale))
        imputed.append(framing.assign(emo=np.where(is_lost, drawn, framing["emo"])))
    batch = pymediate.mediations(imputed, "treat", "emo", "immigr", FRAMING, **options)
    save("pooled", show("Twenty imputations", pymediate.amelidiate(batch)).plot())


def main(sims):
    rng = np.random.default_rng(2014)
    mediate = partial(pymediate.mediate, treat="treat", sims=sims, rng=rng)
    linear_models(mediate, rng)
    other_models(mediate)
    framing_experiment(mediate)
    students(mediate)
    batches(sims, rng)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
