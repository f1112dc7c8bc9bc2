"""Further estimands, each against the plain call. A ratio of 0.33 is three times its cost."""

from functools import partial

import statsmodels.formula.api as smf

import pymediate
from benchmarks.cases import Timing, load

OPTIONS = {"treat": "treat", "rng": 1, "progress": False}


def fit(formula: str):
    data, covariates = load("1000x5")
    data = data.assign(high=1 * (data["spent"] > 0.5))
    fitter = smf.logit if formula.startswith(("event", "high")) else smf.ols
    return fitter(" + ".join([formula, *covariates]), data).fit(disp=False)


def plain(outcome: str, **options):
    return partial(pymediate.mediate, fit("m ~ treat"), fit(outcome), **OPTIONS | options)


def follow_up(function, outcome: str, *arguments, **options):
    return partial(function, plain(outcome, **options)(), *arguments)


def per_scenario(call, scenarios: int):
    """The work of a call is its number of scenarios."""
    return lambda: call() and float(scenarios)


def two(second: str, outcome: str, scenarios: int, is_confounder: bool = False):
    first, second, outcome = fit("m ~ treat"), fit(second), fit(outcome)
    if is_confounder:
        return per_scenario(
            partial(pymediate.mediate, second, outcome, post_treatment=first, **OPTIONS), scenarios
        )
    return per_scenario(partial(pymediate.mediate, [first, second], outcome, **OPTIONS), scenarios)


def cases(kind: str, response: str):
    outcome = f"{response} ~ treat * m"
    base, resampled = partial(plain, outcome), partial(plain, outcome, boot=True)
    yield (
        f"controlled direct, {kind}",
        partial(follow_up, pymediate.controlled_direct, outcome, 0),
        base,
    )
    yield f"four-way, {kind}", partial(follow_up, pymediate.four_way, outcome, 0), base
    yield (
        f"four-way, {kind}, bootstrap",
        partial(follow_up, pymediate.four_way, outcome, 0, boot=True),
        resampled,
    )
    yield f"delta method, {kind}", partial(plain, outcome, method="delta"), base
    yield f"E-values, {kind}", partial(follow_up, pymediate.evalue, outcome), base
    yield f"table, {kind}", partial(follow_up, pymediate.table, outcome), base
    yield (
        f"curve at 11 values, {kind}, per scenario",
        lambda: per_scenario(follow_up(pymediate.effect_curve, outcome, "x0"), 44),
        lambda: per_scenario(base(), 4),
    )
    for later, words in [("spent", "normal"), ("high", "binary")]:
        both = f"{response} ~ treat + m + {later}"
        parallel = partial(two, f"{later} ~ treat", both, 8)
        chained = partial(two, f"{later} ~ treat + m", both)
        yield f"chain, normal then {words}, {kind}, per scenario", partial(chained, 6), parallel
        yield (
            f"interventional, {words} mediator, {kind}",
            partial(chained, 1, True),
            partial(two, f"{later} ~ treat", both, 1),
        )


CASES = [
    Timing(*case, "the plain call", 0.33)
    for arguments in [("linear outcome", "y"), ("logit outcome", "event")]
    for case in cases(*arguments)
]
