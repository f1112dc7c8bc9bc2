"""The calls that time a `Case`: ours, and each peer's."""

import numpy as np
import pandas as pd
from pyprocessmacro import Process
from statsmodels.stats.mediation import Mediation

from benchmarks.cases import SIMS, Case, Timing
from benchmarks.timer import Call
from pymediate import mediate
from r_reference import session

_IN_R: dict[str, Call] = {}


def ours(case: Case) -> Call:
    fits, rng = case.fits(), np.random.default_rng(0)
    options = case.options | case.own_options
    return lambda: mediate(*fits, treat="treat", sims=case.sims, rng=rng, progress=False, **options)


def in_r(case: Case) -> Call:
    """Cases that come to the same call in R get the same function, which is then timed once."""
    key = repr((case.dataset, case.in_r(), case.options | case.r_options, case.sims))
    return _IN_R.get(key) or _IN_R.setdefault(key, _in_r(case))


def _in_r(case: Case) -> Call:
    data = session.to_r(case.data)
    fits = [session.R["oracle_fit"](data, *model, precise=False) for model in case.in_r()]
    options = {
        name.replace("_", "."): value for name, value in (case.options | case.r_options).items()
    }
    if "cluster" in options:
        options["cluster"] = data.rx2(options["cluster"])
    options |= {"treat": "treat", "mediator": case.mediator, "sims": case.sims}
    return lambda: session.R["oracle_mediate"](*fits, 1, **options)


def in_pyprocessmacro(case: Case) -> Call:
    controls = pd.get_dummies(case.data[case.covariates], drop_first=True, dtype=float)
    controls.columns = [f"control{k}" for k in range(controls.shape[1])]
    roles = {"x": "treat", "m": [case.mediator], "y": case.model_y.formula.split()[0]}
    data = case.data[["treat", case.mediator, roles["y"]]].join(controls)
    options = {"model": 4, "controls": list(controls), "boot": SIMS, "suppr_init": True}
    return lambda: Process(data, **roles, **options)


def in_statsmodels(case: Case, sims: int) -> Call:
    model_m, model_y = (fit.model for fit in case.fits())
    analysis = Mediation(model_y, model_m, "treat", case.mediator)
    return lambda: analysis.fit("boot" if case.options.get("boot") else "parametric", sims)


def as_timing(case: Case | Timing) -> Timing:
    if isinstance(case, Timing):
        return case
    peers = {"R": in_r, "pyprocessmacro": in_pyprocessmacro, "the two fits": lambda c: c.fits}
    name = case.name + f" ({case.sims} draws)" * (case.sims != SIMS)
    return Timing(name, lambda: ours(case), lambda: peers[case.peer](case), case.peer, case.target)
