"""95% intervals cover a known truth 95% of the time."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from pymediate import mediate
from tests.kinds import LOGIT, OLS
from tests.support import contrast

N, DATA_SETS = 300, 400
Z, Z_WEIGHTS = special.roots_hermitenorm(60)
Z_WEIGHTS = Z_WEIGHTS / Z_WEIGHTS.sum()


def continuous_mediator(rng):
    """The treatment's effect on m varies with x, so sampling the rows matters."""
    t, x = rng.integers(2, size=N), rng.normal(size=N)
    m = t * (0.8 + x) + rng.normal(size=N)
    y = (-0.5 + 0.4 * t + 0.8 * m + rng.logistic(size=N) > 0).astype(int)
    rows = pd.DataFrame({"t": t, "x": x, "m": m, "y": y})
    return OLS.fit("m ~ t * x", rows), LOGIT.fit("y ~ t + m", rows)


def continuous_truth(t, s):
    return Z_WEIGHTS @ special.expit(-0.5 + 0.4 * t + 0.8 * (0.8 * s + np.sqrt(1 + s) * Z))


def binary_mediator(rng):
    t, x = rng.integers(2, size=N), rng.normal(size=N)
    m = (-0.5 + t + 0.5 * x + rng.logistic(size=N) > 0).astype(int)
    y = 0.5 * t + (2 + t) * m + x + 0.3 * rng.normal(size=N)
    rows = pd.DataFrame({"t": t, "x": x, "m": m, "y": y})
    return LOGIT.fit("m ~ t + x", rows), OLS.fit("y ~ t * m + x", rows)


def binary_truth(t, s):
    return 0.5 * t + (2 + t) * Z_WEIGHTS @ special.expit(-0.5 + s + 0.5 * Z)


@pytest.mark.parametrize(
    ("simulate", "mean"), [(continuous_mediator, continuous_truth), (binary_mediator, binary_truth)]
)
def test_coverage(simulate, mean):
    truth = contrast([[mean(t, s) for s in (0, 1)] for t in (0, 1)])
    rng, covered = np.random.default_rng(2024), np.zeros((2, 5))
    for _ in range(DATA_SETS):
        fits = simulate(rng)
        for boot in (0, 1):
            r = mediate(*fits, treat="t", boot=boot, sims=500, rng=rng, n_jobs=1)
            low, high = np.transpose([r.d0_ci, r.d1_ci, r.z0_ci, r.z1_ci, r.tau_ci])
            covered[boot] += (low < truth) & (truth < high)
    print(f"Coverage by method and effect:\n{covered / DATA_SETS}")
    fewest, most = stats.binom.interval(0.999, DATA_SETS, 0.95)
    assert fewest <= covered.min()
    assert covered.max() <= most
