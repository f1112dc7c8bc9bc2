"""The designs of the study. Every family is a mediator and an outcome, where it can be."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from benchmarks.calibration import families as f
from benchmarks.calibration.design import IN_R, OURS, Design, Equation
from benchmarks.calibration.follow_ups import RHO, at_true_rho, imputed

ALL = (*OURS, *IN_R)


def mediator(family, formula="m ~ t + x", extra=lambda d: 0):
    return Equation(family, formula, lambda d: -0.2 + 0.6 * d.t + 0.3 * d.x + extra(d))


def outcome(family, slope=0.4, extra=lambda d: 0, formula="y ~ t * m + x"):
    def predictor(d):
        return -0.2 + 0.3 * d.t + slope * d.m * (1 + 0.3 * d.t) + 0.2 * d.x + extra(d)

    return Equation(family, formula, predictor)


def pair(name, family_m, family_y, slope=0.4, methods=OURS):
    return Design(name, [mediator(family_m)], outcome(family_y, slope), methods)


FAMILIES = [
    pair("normal-normal", f.NORMAL, f.NORMAL, methods=ALL),
    pair("normal-probit", f.NORMAL, f.PROBIT, methods=ALL),
    pair("logit-normal", f.LOGIT, f.NORMAL, 2, ALL),
    pair("probit-poisson", f.PROBIT, f.POISSON, methods=ALL),
    pair("poisson-gamma", f.POISSON, f.GAMMA, -0.2, ALL),
    pair("negbin-negbin", f.NEGATIVE_BINOMIAL, f.NEGATIVE_BINOMIAL, -0.2),
    pair("zeroinflated-zeroinflated", f.ZERO_INFLATED, f.ZERO_INFLATED, -0.2),
    pair("ordered-ordered", f.ORDERED, f.ORDERED),
    pair("nominal-nominal", f.NOMINAL, f.NOMINAL),
    pair("normal-tobit", f.NORMAL, f.TOBIT),
    pair("weibull-weibull", f.WEIBULL, f.CENSORED_WEIBULL, -0.4),
    pair("normal-cox", f.NORMAL, f.COX),
    pair("gamma-aalen", f.GAMMA, f.AALEN),
    pair("normal-quantile", f.NORMAL, f.QUANTILE),
    pair("quantile-normal", f.QUANTILE, f.NORMAL, methods=("bootstrap",)),
    Design(
        "gam-gam",
        [mediator(f.gam("x"), "m ~ t", lambda d: 0.5 * np.sin(2 * d.x))],
        Equation(f.gam("m"), "y ~ t + x", lambda d: 0.3 * d.t + np.tanh(d.m) + 0.2 * d.x),
        values_of_x=30,
    ),
    Design(
        "twopart-twopart",
        [mediator(f.TWO_PART)],
        Equation(
            f.TWO_PART,
            "y ~ t + positive(m) + logpos(m) + x",
            lambda d: (
                -0.2 + 0.3 * d.t + 0.4 * (d.m > 0) + 0.3 * np.log(d.m + (d.m == 0)) + 0.2 * d.x
            ),
        ),
    ),
]


def clustered(groups):
    """Whole clusters are treated, and a fifth of each error's variance lies between them."""
    return Design(
        f"clusters-{groups}",
        [mediator(f.NORMAL, extra=lambda d: 0.5 * d.u)],
        outcome(f.NORMAL, extra=lambda d: 0.5 * d.v),
        ALL,
        {"cluster": "g"},
        groups,
        treats_groups=True,
    )


MODIFIED = Design(
    "modification",
    [mediator(f.NORMAL, "m ~ t * x", lambda d: 2 * d.t * d.x)],
    outcome(f.NORMAL, extra=lambda d: 2 * d.t * d.x, formula="y ~ t * (m + x)"),
    ALL,
)
SAMPLING = [
    Design(
        "weights",
        [mediator(f.WEIGHTED_NORMAL)],
        outcome(f.WEIGHTED_LOGIT),
        ALL,
        selection=lambda d: 0.1 + 0.9 * special.expit(2 * d.y + d.m * d.t - 1.5),
    ),
    clustered(50),
    clustered(12),
    MODIFIED,
    replace(MODIFIED, name="covariates", options={"covariates": {"x": 1}}),
    replace(
        FAMILIES[0], name="imputations-3", methods=OURS[:1], analysis=partial(imputed, count=3)
    ),
]


def several(name, first, second, family_y, formula="m2 ~ t + x", extra=lambda d: d.z, **settings):
    """The mediators share the hidden cause z, unless `extra` gives the second another."""
    is_chain = settings.get("is_chain", False)
    return Design(
        name,
        [mediator(first, extra=lambda d: d.z * (not is_chain)), mediator(second, formula, extra)],
        outcome(family_y, extra=lambda d: 0.5 * d.m2, formula="y ~ t * m + m2 + x"),
        **settings,
    )


SEVERAL = [
    several("two-normal-probit", f.NORMAL, f.NORMAL, f.PROBIT),
    several("normal+probit-normal", f.NORMAL, f.PROBIT, f.NORMAL),
    several(
        "chain", f.NORMAL, f.NORMAL, f.NORMAL, "m2 ~ t + m + x", lambda d: 0.5 * d.m, is_chain=True
    ),
]


def mixed(name, family_m, family_y, groups, slope=0.0, **settings):
    return Design(
        f"{name}-{groups}",
        [mediator(family_m, extra=lambda d: 0.7 * d.u + slope * d.s * d.t)],
        outcome(family_y, extra=lambda d: 0.7 * d.v),
        groups=groups,
        **settings,
    )


MIXED = [
    mixed("lmer-slope", f.lmer("~t"), f.lmer("1"), 40, slope=0.7),
    Design(
        "lmer-both-40",
        [mediator(f.lmer("~t"), extra=lambda d: 0.7 * d.u + 0.5 * d.s * d.t)],
        outcome(f.lmer("~m"), extra=lambda d: 0.7 * d.v + (0.3 * d.s + 0.3 * d.v) * d.m),
        groups=40,
    ),
    mixed("lmer-treated", f.lmer("1"), f.lmer("1"), 12, treats_groups=True),
    mixed("glmer", f.glmer(f.LOGIT, "binomial"), f.glmer(f.POISSON, "poisson"), 40),
]


def confounded(kind_m, kind_y):
    """The mediator's error is z, and the outcome's holds as much of z as makes them correlate."""
    family_m, family_y = (getattr(f, kind.upper()) for kind in (kind_m, kind_y))
    observed = (lambda eta, _: eta) if kind_m == "normal" else (lambda eta, _: 1 * (eta > 0))
    loading = RHO / np.sqrt(1 - RHO**2) * (np.pi / np.sqrt(3) if kind_y == "logit" else 1)
    return Design(
        f"medsens-{kind_m}-{kind_y}",
        [mediator(replace(family_m, draw=observed), extra=lambda d: d.z)],
        outcome(family_y, -0.6, lambda d: loading * d.z),
        OURS[:1],
        analysis=at_true_rho,
    )


SENSITIVITY = [
    confounded(m, y) for m in ("normal", "probit") for y in ("normal", "probit", "logit")
]
DESIGNS = {d.name: d for d in [*FAMILIES, *SAMPLING, *SEVERAL, *MIXED, *SENSITIVITY]}
