"""With few clusters, `medsens` and the instrumental analyses widen intervals as `mediate` does."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from pymediate import ivmediate, mediate, mediate_tsls, medsens


def schools(seed=0, count=8, size=60):
    """Whole schools are treated. The total effect is 1.5, of which 1 is indirect."""
    rng, school = np.random.default_rng(seed), np.arange(count * size) // size
    (a, b), (z, e, u) = rng.normal(size=(2, count))[:, school], rng.normal(size=(3, len(school)))
    t = school % 2
    m = t + z + 0.3 * a + e
    data = pd.DataFrame({"school": school, "t": t, "z": z, "m": m, "y": t / 2 + m + b / 2 + u})
    return data.assign(asked=t | (rng.uniform(size=len(t)) < 0.01), yb=1 * (data["y"] > 1))


def fits(*formulas, data=None):
    return [smf.ols(formula, schools() if data is None else data).fit() for formula in formulas]


def width(table):
    return (table["conf_high"] - table["conf_low"]).to_numpy()


def comparison_of_school_means():
    """The exact interval of the total effect: a t test of the schools' means."""
    means = schools().groupby("school").mean()
    return np.ptp(
        stats.ttest_ind(*(means["y"][means["t"] == t] for t in (1, 0))).confidence_interval()
    )


def test_two_stages_give_the_t_interval_of_the_total_effect():
    data = schools()
    data["z"] -= data.groupby("school")["z"].transform("mean")
    found = mediate_tsls(*fits("m ~ t + z", "y ~ t + m", data=data), "t", cluster="school")
    assert np.ptp(found.tau_ci) == pytest.approx(comparison_of_school_means(), rel=0.02)


def test_two_stages_resampled_agree_with_mediate():
    options = {"cluster": "school", "boot": True, "sims": 4000, "rng": 1}
    plain = mediate(*fits("m ~ t + z", "y ~ t + m + z"), treat="t", **options)
    stages = mediate_tsls(*fits("m ~ t + z", "y ~ t + m"), "t", **options)
    assert np.ptp(stages.tau_ci) == pytest.approx(np.ptp(plain.tau_ci), rel=0.15)


@pytest.mark.parametrize("boot", [False, True])
def test_nearly_full_compliance_agrees_with_mediate(boot):
    options = {"cluster": "school", "boot": boot, "sims": 4000, "rng": 1}
    data = schools().assign(mb=lambda d: 1 * (d["m"] > 0.5), pushed=lambda d: d["t"])
    data["t"] = data["asked"]
    models = fits("t ~ pushed", "mb ~ t", "y ~ t + mb", data=data)
    compliers = ivmediate(*models, enc="pushed", **options)
    plain = mediate(*models[1:], treat="t", **options)
    assert np.ptp(compliers.tauc_ci) == pytest.approx(np.ptp(plain.tau_ci), rel=0.1)


@pytest.mark.parametrize(("fit", "y"), [(smf.ols, "y"), (smf.probit, "yb")])
def test_sensitivity_agrees_with_mediate_at_zero(fit, y):
    model_y = fit(f"{y} ~ t + m", schools()).fit(disp=0)
    plain = mediate(*fits("m ~ t"), model_y, treat="t", cluster="school", sims=4000, rng=1)
    found = medsens(plain, 0.5, 4000, effect_type="both").tidy().query("rho == 0")
    expected = plain.tidy().merge(found[["effect", "arm"]])
    found = expected[["effect", "arm"]].merge(found)
    np.testing.assert_allclose(width(found)[:6], width(expected)[:6], rtol=0.1)
