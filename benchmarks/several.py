"""Several mediators: against R's call with one, and against our own cost for two."""

from functools import partial

import numpy as np
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

from benchmarks.cases import Case, Timing, linear, load, logit
from benchmarks.peers import in_r
from pymediate import mediate

ONE_IN_R = Case("", "framing", linear("emo ~ treat"), logit("cong_mesg ~ treat + emo"))
FITTERS = {
    "emo": smf.ols,
    "p_harm": smf.ols,
    "harmed": smf.probit,
    "upset": smf.logit,
    "anx": OrderedModel.from_formula,
    "count": smf.poisson,
}


def on_framing(names: list[str], **options):
    data, covariates = load("framing")
    data = data.assign(
        harmed=1 * (data["p_harm"] > 6),
        upset=1 * (data["emo"] > 7),
        count=data["emo"] - 3,
        anx=data["anx"].cat.as_ordered(),
    )
    terms = " + ".join(["treat", *covariates])
    fits = [
        FITTERS[name](f"{name} ~ {terms}", data).fit(
            **({"method": "bfgs", "maxiter": 500} if name == "anx" else {}), disp=False
        )
        for name in names
    ]
    outcome = smf.logit(f"cong_mesg ~ {' + '.join([terms, *names])}", data).fit(disp=False)
    return partial(mediate, fits, outcome, treat="treat", rng=1, progress=False, **options)


def per_mediator(size: int, response: str, n_binary: int = 0, **options):
    """The call's work is its number of mediators, so a ratio of one is linear growth."""
    data, covariates = load("1000x5")
    rng, terms, names = np.random.default_rng(0), " + ".join(["treat", *covariates]), []
    for k in range(size):
        values = 0.6 * data["m"] + rng.normal(size=len(data))
        data, names = (
            data.assign(**{f"m{k}": 1 * (values > 0) if k < n_binary else values}),
            [*names, f"m{k}"],
        )
    fits = [
        (smf.probit if k < n_binary else smf.ols)(f"{name} ~ {terms}", data).fit(disp=False)
        for k, name in enumerate(names)
    ]
    fitter = smf.ols if response == "y" else smf.logit
    outcome = fitter(f"{response} ~ {' + '.join([terms, *names])}", data).fit(disp=False)

    def call() -> float:
        mediate(fits, outcome, treat="treat", rng=1, progress=False, **options)
        return float(size)

    return call


CASES = [
    Timing(
        f"framing, {kinds} mediators, logit outcome",
        partial(on_framing, names),
        partial(in_r, ONE_IN_R),
        "R, one mediator",
        target,
    )
    for kinds, names, target in [
        ("two normal", ["emo", "p_harm"], 50),
        ("normal and binary", ["emo", "harmed"], 5),
        ("two binary", ["upset", "harmed"], 5),
        ("normal and ordered", ["p_harm", "anx"], 5),
        ("normal and count", ["p_harm", "count"], 5),
        ("normal, ordered and binary", ["p_harm", "anx", "upset"], 5),
    ]
] + [
    Timing(
        f"{size} mediators, {name}",
        partial(per_mediator, size, *arguments, **options),
        partial(per_mediator, 2, *arguments, **options),
        "two, per mediator",
        0.5,
    )
    for name, arguments, options in [
        ("linear outcome", ["y"], {}),
        ("logit outcome", ["event"], {}),
        ("logit outcome, bootstrap", ["event"], {"boot": True}),
        ("one binary, logit outcome", ["event", 1], {}),
    ]
    for size in (5, 20)
]
