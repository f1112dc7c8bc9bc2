"""A small call of each public analysis, for the tests of clusters and of pickling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import statsmodels.formula.api as smf

import pymediate as pm

JOBS = pm.datasets.load("jobs")
FEW = {"sims": 20, "rng": 1}


@dataclass(frozen=True)
class Call:
    """`prepare` returns the call, which takes `n_jobs` if it `resamples`."""

    prepare: Callable
    resamples: bool = True


def ols(formula):
    return smf.ols(formula, JOBS).fit()


def linear_fits():
    return ols("job_seek ~ treat * age"), ols("depress2 ~ treat * job_seek + age")


@cache
def result(rng=1):
    return pm.mediate(*linear_fits(), treat="treat", boot=True, sims=20, rng=rng)


def with_probit():
    model_y = smf.probit("job_dich ~ treat + depress2 + age", JOBS).fit(disp=0)
    return pm.mediate(ols("depress2 ~ treat + age"), model_y, treat="treat", **FEW)


def with_groups():
    data = JOBS.assign(y=JOBS["depress2"] + JOBS["educ"].cat.codes)
    model_y = smf.mixedlm("y ~ treat + job_seek", data, groups="educ").fit()
    return pm.mediate(ols("job_seek ~ treat"), model_y, treat="treat", **FEW)


def design(function, dataset, *columns, **options):
    return lambda: partial(function, *columns, data=pm.datasets.load(dataset), **options)


def ivmediate():
    formulas = "comply ~ treat", "job_seek ~ comply + treat", "depress2 ~ job_seek + comply + treat"
    return partial(pm.ivmediate, *map(ols, formulas), enc="treat", **FEW)


def tsls():
    fits = ols("job_seek ~ treat + depress1"), ols("depress2 ~ treat + job_seek")
    return partial(pm.mediate_tsls, *fits, "treat", boot=True, **FEW)


def multimediate():
    models = [ols("job_seek ~ treat"), ols("depress1 ~ treat")]
    model_y = ols("depress2 ~ treat + job_seek * depress1")
    return partial(pm.multimediate, models, model_y, treat="treat", boot=True, **FEW)


def two_part():
    data = JOBS.assign(m=(JOBS["job_seek"] - 3.5).clip(0))
    roles = {"treat": "treat", "mediator": "m", "outcome": "depress2"}
    return partial(pm.mediate_two_part, data, **roles, boot=True, **FEW)


BOUNDS = "boundsdata", "out", "med", "ttt"
CALLS = {
    "mediate": Call(lambda: partial(pm.mediate, *linear_fits(), treat="treat", **FEW)),
    "groups": Call(lambda: with_groups, False),
    "multimediate": Call(multimediate),
    "mediate_two_part": Call(two_part),
    "mediations": Call(
        lambda: partial(pm.mediations, JOBS, "treat", ["job_seek", "age"], "depress2", **FEW)
    ),
    "pool": Call(lambda: partial(pm.pool, [result(), result(2)]), False),
    "test_tmint": Call(lambda: partial(pm.test_tmint, result()), False),
    "test_modmed": Call(lambda: partial(pm.test_modmed, result(), {"age": 20}, {"age": 60})),
    "medsens": Call(lambda: partial(pm.medsens, result())),
    "medsens, probit": Call(lambda: partial(pm.medsens, with_probit(), 0.3, **FEW)),
    "controlled_direct": Call(lambda: partial(pm.controlled_direct, result(), 3)),
    "four_way": Call(lambda: partial(pm.four_way, result(), 3)),
    "effect_curve": Call(lambda: partial(pm.effect_curve, result(), "age", [20, 60])),
    "evalue": Call(lambda: partial(pm.evalue, result()), False),
    "mediate_sed": Call(design(pm.mediate_sed, *BOUNDS, si=True, boot=True, **FEW)),
    "mediate_sed, bounds": Call(design(pm.mediate_sed, *BOUNDS), False),
    "mediate_pd": Call(design(pm.mediate_pd, *BOUNDS, "manip", **FEW)),
    "mediate_ped": Call(
        design(pm.mediate_ped, "boundsdata", "out.enc", "med.enc", "ttt", "enc"), False
    ),
    "mediate_ced": Call(design(pm.mediate_ced, "CEDdata", "Y2", "M1", "M2", "T1", "Z", **FEW)),
    "multimed": Call(design(pm.multimed, "framing", "immigr", "emo", "p_harm", "treat", **FEW)),
    "ivmediate": Call(ivmediate),
    "mediate_tsls": Call(tsls),
}
