"""Replaying R's draws, against R making them."""

from dataclasses import replace
from functools import partial

from benchmarks.cases import SIMS, Case, Timing, linear, logit, poisson, probit
from benchmarks.peers import in_r
from pymediate.r import replay
from tests.r_scripts import script

_M, _Y = linear("job_seek ~ treat"), linear("depress2 ~ treat + job_seek")
_ANALYSES = [
    Case("jobs, linear", "jobs", _M, _Y),
    Case(
        "jobs, logit mediator, probit outcome",
        "jobs",
        logit("job_dich ~ treat"),
        probit("employed ~ treat * job_dich"),
    ),
    Case(
        "1000x5, Poisson mediator", "1000x5", poisson("count ~ treat"), linear("y ~ treat + count")
    ),
    Case(
        "1000x5, Poisson means near 15",
        "1000x5",
        poisson("visits ~ treat"),
        linear("y ~ treat + visits"),
    ),
    Case("10000x5, logit outcome", "10000x5", linear("m ~ treat"), logit("event ~ treat + m")),
]


def replayed(case: Case):
    return partial(
        replay, *case.fits(), treat="treat", seed=1, sims=case.sims, progress=False, **case.options
    )


def _sweep():
    """The tests' scripts, one for each kind of mediator, with R's default number of draws."""
    for own in map(script, range(10, 20)):
        yield replace(own, arguments=own.arguments | {"sims": SIMS}, calls=1)


def replayed_sweep():
    fitted = [(own, own.fits()) for own in _sweep()]
    return lambda: [replay(*fits, seed=own.seed, **own.arguments) for own, fits in fitted]


CASES = [
    Timing(
        f"replay: {case.name}, {'bootstrap' if is_boot else 'quasi-Bayes'} ({own.sims} draws)",
        partial(replayed, own),
        partial(in_r, own),
    )
    for case in _ANALYSES
    for is_boot in (False, True)
    for sims in [250 if is_boot or case.dataset == "10000x5" else 1000]
    for own in [replace(case, options={"boot": is_boot}, sims=sims)]
]
CASES += [
    Timing(
        "replay: a sweep of ten scripts on 160 rows",
        replayed_sweep,
        lambda: lambda: [own.run_in_r() for own in _sweep()],
    )
]
