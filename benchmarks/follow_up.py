"""What follows `mediate` up: sensitivity, tests, batches and pooling.

Results that a function starts from are computed beforehand. R's slowest calls get fewer draws, and
so do ours beside them.
"""

from functools import partial

import pymediate
from benchmarks.cases import Case, Timing, linear, load, probit
from r_reference import session

LINEAR = Case("", "jobs", linear("job_seek ~ treat"), linear("depress2 ~ treat + job_seek"))
PROBIT_Y = Case("", "framing", linear("emo ~ treat"), probit("cong_mesg ~ treat + emo"))
PROBIT_M = Case("", "jobs", probit("job_dich ~ treat"), linear("depress2 ~ treat + job_dich"))
MODERATED = Case(
    "", "framing", linear("emo ~ treat * age"), probit("cong_mesg ~ treat * emo * age")
)
BATCH = ["T1", "T2"], ["emo", "p_harm"], "immigr", "age + educ + gender + income"
R_BATCH = "c('emo', 'p_harm'), 'immigr', 'age + educ + gender + income'"


def ours(function, case: Case, *arguments, sims: int = 1000, **options):
    result = pymediate.mediate(*case.fits(), treat="treat", sims=sims, rng=1)
    return partial(function, result, *arguments, **options)


def in_r(call: str, case: Case, sims: int = 2):
    models = ("; ".join(model) for model in case.in_r())
    arguments = f"treat = 'treat', mediator = '{case.mediator}', sims = {sims}"
    result = session.R["example_result"](session.to_r(case.data), *models, arguments)
    return partial(session.R(f"function(x) suppressWarnings({call})"), result)


def our_batch():
    data = load("framing")[0]
    datasets = [data.assign(T1=data["treat"]), data.assign(T2=data["treat"])]
    return partial(pymediate.mediations, datasets, *BATCH, rng=1)


def r_batch(arguments: str = R_BATCH):
    return partial(session.R["example_batch"], session.to_r(load("framing")[0]), arguments)


def our_pooling():
    batch = pymediate.mediations([load("framing")[0]] * 2, "treat", "emo", *BATCH[2:], rng=1)
    return partial(pymediate.amelidiate, batch)


def r_pooling():
    return partial(session.R["amelidiate"], r_batch(R_BATCH.replace(", 'p_harm'", ""))())


CASES = [
    *(
        Timing(
            f"medsens, {case.dataset}, {name}",
            partial(ours, partial(pymediate.medsens, sims=sims, progress=False), case),
            partial(in_r, f"medsens(x, sims = {sims})", case),
        )
        for name, case, sims in [
            ("linear pair", LINEAR, 1000),
            ("probit outcome", PROBIT_Y, 1000),
            ("probit mediator (20 draws)", PROBIT_M, 20),
        ]
    ),
    Timing(
        "test_modmed, framing, probit outcome (200 draws)",
        partial(
            ours, pymediate.test_modmed, MODERATED, {"age": 20}, {"age": 60}, 200, progress=False
        ),
        partial(in_r, "test.modmed(x, list(age = 20), list(age = 60), sims = 200)", MODERATED),
    ),
    Timing("mediations, framing, four analyses (500 draws)", our_batch, r_batch),
    # R takes about a millisecond for these two, so they have no ratio to reach.
    Timing(
        "test_tmint, framing",
        partial(ours, pymediate.test_tmint, MODERATED),
        partial(in_r, "test.TMint(x)", MODERATED, 1000),
        target=0,
    ),
    Timing("amelidiate and pool, two imputations", our_pooling, r_pooling, target=0),
]
