"""The experimental designs, multimed, ivmediate and mediate_tsls, on R's documented examples."""

from functools import partial

import statsmodels.formula.api as smf

import pymediate
from benchmarks.cases import SIMS, Timing, logit
from pymediate.datasets import load
from r_reference import reference, session

DRAWS = {"rng": 0, "progress": False}
COVARIATES = "+ sex + age + marital + nonwhite + educ + income"


def on_data(name, dataset, ours, oracle, *arguments, target=20):
    return Timing(
        name,
        lambda: partial(ours, data=load(dataset)),
        lambda: partial(session.R[oracle], session.R["oracle_dataset"](dataset), *arguments),
        target=target,
    )


def design(name, dataset, example, function, *columns, target=20, **options):
    ours = partial(function, *columns, **options)
    return on_data(name, dataset, ours, "oracle_design", example, SIMS, target=target)


def multimed(name, dataset, example, sims, *columns, **options):
    ours = partial(pymediate.multimed, *columns, sims=sims, **options, **DRAWS)
    return on_data(f"{name} ({sims} draws)", dataset, ours, "oracle_multimed", example, sims, 0.01)


def ivmediate(name, mediator, covariates, sims, boot):
    def ours():
        jobs, formula_m = load("jobs"), f"{mediator} ~ comply + treat {covariates}"
        is_binary = mediator == "job_dich"
        models = (
            smf.ols(f"comply ~ treat {covariates}", jobs).fit(),
            logit(formula_m).fit(formula_m, jobs) if is_binary else smf.ols(formula_m, jobs).fit(),
            smf.ols(f"depress2 ~ {mediator} * (comply + treat) {covariates}", jobs).fit(),
        )
        return partial(pymediate.ivmediate, *models, sims=sims, boot=boot, enc="treat", **DRAWS)

    def theirs():
        jobs = session.R["oracle_dataset"]("jobs")
        fits = session.R["noncompliance_fits"](jobs, mediator, covariates)
        return partial(session.R["run_ivmediate"], fits, mediator, sims, boot)

    return Timing(f"ivmediate, {name} ({sims} draws)", ours, theirs)


def tsls(name, boot, target=20):
    data, formulas = reference.data("tsls"), ("m ~ t + z", "y ~ t + m")

    def ours():
        models = [smf.ols(formula, data).fit() for formula in formulas]
        return partial(pymediate.mediate_tsls, *models, "t", boot=boot, **DRAWS)

    def theirs():
        fits = [session.R["oracle_fit"](session.to_r(data), formula, "lm") for formula in formulas]
        return partial(session.R["run_tsls"], *fits, boot=boot)

    return Timing(f"mediate_tsls, {name}", ours, theirs, target=target)


def single_bounds(data):
    return pymediate.mediate_sed("out", "med", "ttt", data[data["manip"] == 0])


SED = (pymediate.mediate_sed, "depress2", "job_disc", "treat")
PD = (pymediate.mediate_pd, "out", "med", "ttt", "manip")
PED = (pymediate.mediate_ped, "out.enc", "med.enc", "ttt", "enc")
CED = (pymediate.mediate_ced, "Y2", "M1", "M2", "T1", "Z")
FRAMING = ("immigr", "emo", "p_harm", "treat", ["age", "educ", "gender", "income"])
PARALLEL = {"treat": "ttt", "experiment": "manip", "design": "parallel"}
# There is no target where R itself takes milliseconds.
CASES = [
    design("mediate_sed, bounds", "boundsdata", "sed", single_bounds, target=0),
    design("mediate_sed, bootstrap", "jobs", "sed_boot", *SED, si=True, boot=True, **DRAWS),
    design("mediate_pd, bounds", "boundsdata", "pd", *PD, nint=False, target=0),
    design("mediate_pd, bootstrap", "boundsdata", "pd_nint", *PD, **DRAWS),
    design("mediate_ped", "boundsdata", "ped", *PED, target=0),
    design("mediate_ced", "CEDdata", "ced", *CED, **DRAWS),
    multimed("multimed, single design", "framing", "single", 100, *FRAMING),
    multimed("multimed, parallel design", "boundsdata", "parallel", 100, "out", "med", **PARALLEL),
    ivmediate("quasi-Bayes", "job_dich", COVARIATES, 500, False),
    ivmediate("bootstrap", "job_dich", COVARIATES, 500, True),
    ivmediate("normal mediator", "job_seek", "", 100, False),
    tsls("normal intervals", False, target=0),
    tsls("bootstrap", True),
]
