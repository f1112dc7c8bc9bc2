"""The calibration study's cells for R come from `replay`. Live R gives the same numbers."""

import numpy as np
import pytest

from benchmarks.calibration.design import IN_R
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.study import NUMBERS, analyse, as_frame, stream
from r_reference import session

LM, LOGIT, PROBIT = ("lm", "", ""), ("binomial", "logit", ""), ("binomial", "probit", "")
MODELS = {
    "normal-probit": (LM, PROBIT),
    "logit-normal": (LOGIT, LM),
    "poisson-gamma": (("poisson", "log", ""), ("Gamma", "log", "")),
    "weights": (("lm", "", "w"), ("binomial", "logit", "w")),
    "clusters-12": (LM, LM),
    "modification": (LM, LM),
}
# R's d0, d1, z0, z1 and tau among the effects of `oracle_replay`.
STUDIED = [0, 1, 3, 4, 6]


@pytest.mark.parametrize("method", IN_R)
@pytest.mark.parametrize("name", MODELS)
def test_live_r_gives_a_cells_numbers(name, method):
    design, number, sims = DESIGNS[name], 7, 8
    rows = session.to_r(design.sample(stream(design, number, "data")))
    models = [
        session.R["list"](equation.formula, *model)
        for equation, model in zip([*design.mediators, design.outcome], MODELS[name], strict=True)
    ]
    arguments = session.R["list"](
        treat="t", mediator="m", sims=sims, boot=method == "R bootstrap", **design.options
    )
    answer = session.R["oracle_replay"](rows, *models, number, 1, arguments)
    theirs = np.transpose([np.array(answer.rx2(field))[STUDIED] for field in NUMBERS])
    ours = as_frame(analyse(name, number, [method], sims))[NUMBERS]
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
