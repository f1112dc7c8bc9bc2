"""Log and inverse links, under which some draws of a finite effect are infinite."""

import numpy as np
import pandas as pd
import pytest

from pymediate import EstimationError, MediationError, ModelError, datasets, mediate
from tests.kinds import LOGIT, OLS, POISSON, glm
from tests.support import contrast, distribution, simulate

GAMMA = glm("Gamma", "log")
JOBS = datasets.load("jobs")


def skewed(n, seed):
    rng = np.random.default_rng(seed)
    t, x = rng.integers(2, size=n), rng.normal(size=n)
    m = rng.gamma(2, np.exp(0.4 * t + 0.3 * x) / 2)
    rows = pd.DataFrame({"t": t, "x": x, "m": m, "y": rng.poisson(np.exp(0.2 * t + 0.25 * m))})
    return rows, GAMMA.fit("m ~ t + x", rows), POISSON.fit("y ~ t + m + x", rows)


def test_a_few_infinite_draws_do_not_rule_the_estimate():
    answered = noted = 0
    for seed in range(20):
        rows, model_m, model_y = skewed(80, seed)
        try:
            result = mediate(model_m, model_y, treat="t", rng=1)
        except EstimationError:
            continue
        # A Gamma's moment generating function.
        shape = 1 / distribution(model_m, 1.0).var()
        tilts = [model_y.params["m"] * model_m.predict(rows.assign(t=s)) / shape for s in (0, 1)]
        means = [
            [
                np.mean(model_y.predict(rows.assign(t=t, m=0)) * (1 - tilt) ** -shape)
                for tilt in tilts
            ]
            for t in (0, 1)
        ]
        width = result.d0_ci[1] - result.d0_ci[0]
        assert abs(result.d0 - contrast(means)[0]) < 0.2 * width
        assert result.d0_ci[0] < result.d0 < result.d0_ci[1]
        answered += 1
        noted += "extreme draws" in " ".join(result.notes)
    assert answered >= 15
    assert noted >= 1


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("df", [4, 5, 6])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_spline_under_a_log_link_is_sane_or_refused(df, seed, boot):
    model_m = OLS.fit("job_seek ~ treat + econ_hard + sex + age", JOBS)
    model_y = GAMMA.fit(f"depress2 ~ treat + bs(job_seek, df={df}) + econ_hard + sex + age", JOBS)
    try:
        result = mediate(model_m, model_y, treat="treat", sims=300, boot=boot, rng=seed)
    except MediationError:
        assert df > 4
    else:
        assert np.abs([result.d0, *result.d0_ci]).max() < 0.3


def test_the_remedies_in_the_message_work():
    model_m = OLS.fit("job_seek ~ treat + econ_hard", JOBS)
    for term in ("cr(job_seek, df=6)", "bs(np.clip(job_seek, 1, 5), df=6)"):
        model_y = GAMMA.fit(f"depress2 ~ treat + {term} + econ_hard", JOBS)
        assert -0.03 < mediate(model_m, model_y, treat="treat", sims=200, rng=1).d0 < 0


def test_an_interval_that_the_cap_at_a_pole_would_set_is_refused():
    rng = np.random.default_rng(0)
    rows = simulate(40).assign(y=rng.gamma(1, 1, 40))
    rows["x"] = rows["x"].mask(rows.index == 0, 8)
    fits = glm("Gamma", "inverse").fit("y ~ t + x", rows), OLS.fit("m ~ t + y", rows)
    with pytest.raises(EstimationError, match="intervals depend on it"):
        mediate(*fits, treat="t", rng=1)


def test_probabilities_far_above_one_are_refused():
    rows, relative = simulate(), glm("binomial", "log")
    with pytest.raises(ModelError, match=r"model_m .* probabilities run"):
        mediate(
            relative.fit("mb ~ t", rows), LOGIT.fit("yb ~ t + mb", rows), treat="t", treat_value=3
        )
    with pytest.raises(ModelError, match=r"model_y .* probabilities run"):
        mediate(
            LOGIT.fit("mb ~ t", rows), relative.fit("yb ~ t + mb", rows), treat="t", treat_value=9
        )
