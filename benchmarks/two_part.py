"""A two-part mediator and outcome, against R with a probit outcome on the same rows."""

from functools import partial

from benchmarks.cases import Case, Timing, linear, load, probit
from benchmarks.peers import in_r
from pymediate import mediate
from pymediate.models import two_part


def ours(link: str, dist: str, **options):
    data, covariates = load("1000x5")
    terms = " + ".join(["treat", *covariates])
    formulas = f"spent ~ {terms}", f"count ~ {terms} + positive(spent) + logpos(spent) * treat"
    fits = [two_part(formula, data, link=link, dist=dist) for formula in formulas]
    return partial(mediate, *fits, treat="treat", rng=1, progress=False, **options)


def theirs(**options):
    sides = linear("spent ~ treat"), probit("event ~ treat * spent")
    return in_r(Case("", "1000x5", *sides, options=options))


CASES = [
    Timing(
        f"both two-part, {link} and {dist}" + ", bootstrap" * boot,
        partial(ours, link, dist, boot=boot),
        partial(theirs, boot=boot),
        "R, probit outcome",
        target,
    )
    for link, dist, boot, target in [
        ("probit", "lognormal", False, 30),
        ("probit", "lognormal", True, 30),
        ("logit", "lognormal", False, 20),
    ]
]
