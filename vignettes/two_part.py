"""Mediators and outcomes that pile up at zero: a real analysis, and a simulation.

uv run vignettes/two_part.py [data sets per cell, by default 200]
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special

import pymediate
from pymediate import logpos, positive


def health_insurance():
    """The RAND Health Insurance Experiment, where 31% of person-years have no visit to a doctor.

    This extract has no outcome measured after the visits, so it serves to show the method.
    """
    data = sm.datasets.randhie.load_pandas().data.assign(pays=lambda d: d.lncoins > 0)
    result = pymediate.mediate_two_part(
        data,
        treat="pays",
        mediator="disea",
        outcome="mdvis",
        adjust=["physlm", "hlthg", "hlthf", "hlthp"],
        two_part=("mediator", "outcome"),
        dist={"outcome": "gamma"},
        rng=1,
    )
    print("Does cost sharing change visits to a doctor through chronic disease?\n")
    print(result, result.model_y, sep="\n\n", end="\n\n")
    result.model_y.plot()[0].figure.savefig("two_part.png", dpi=150)
    print("Saved the fit of the outcome's two parts as two_part.png\n")


def intercept_for(zeros):
    """Return the probit intercept that leaves this share of the mediator at zero."""
    return optimize.brentq(lambda k: special.ndtr(-k - np.array([0, 0.5])).mean() - zeros, -5, 5)


def outcome_at(x, m, noise, is_two_part):
    signal = 0.1 + 0.3 * x + 0.4 * positive(m) + (0.4 + 0.1 * x) * logpos(m)
    if not is_two_part:
        return signal + 0.6 * noise[0]
    off = -0.2 + 0.2 * x + 0.5 * positive(m) + (0.5 - 0.1 * x) * logpos(m)
    return (noise[1] < off) * np.exp(signal + 0.6 * noise[0])


def mediator_at(x, intercept, noise):
    return (noise[2] < intercept + 0.5 * x) * np.exp(0.3 + 0.4 * x + 0.8 * noise[3])


def true_effect(intercept, is_two_part, noise):
    """The total natural indirect effect, on a large simulated population."""
    control, treated = (
        outcome_at(1, mediator_at(s, intercept, noise), noise, is_two_part) for s in (0, 1)
    )
    return np.mean(treated - control)


def analyses(data, is_two_part, rng):
    roles = ["mediator", "outcome"][: 1 + is_two_part]
    yield (
        "two-part",
        pymediate.mediate_two_part(
            data, treat="x", mediator="m", outcome="y", two_part=roles, rng=rng
        ),
    )
    fits = [smf.ols(formula, data).fit() for formula in ("m ~ x", "y ~ x * m")]
    yield "ordinary", pymediate.mediate(*fits, treat="x", rng=rng)


def cell(size, n, zeros, is_two_part, population, rng):
    """Yield each analysis's relative error and coverage. A sample that cannot be fitted is NaN."""
    intercept = intercept_for(zeros)
    truth = true_effect(intercept, is_two_part, population)
    for _ in range(size):
        x, noise = rng.integers(2, size=n), rng.normal(size=(4, n))
        m = mediator_at(x, intercept, noise)
        data = pd.DataFrame({"x": x, "m": m, "y": outcome_at(x, m, noise, is_two_part)})
        try:
            for name, result in analyses(data, is_two_part, rng):
                yield (
                    name,
                    result.tnie / truth - 1,
                    result.d1_ci[0] < truth < result.d1_ci[1],
                    False,
                )
        except pymediate.MediationError:
            yield "two-part", np.nan, np.nan, True


def main(size):
    health_insurance()
    rng = np.random.default_rng(1)
    population = rng.normal(size=(4, 4000 * min(size, 500)))
    rows = [
        ("two-part" if is_two_part else "linear", zeros, n, *row)
        for is_two_part in (False, True)
        for zeros in (0.1, 0.3, 0.5)
        for n in (100, 300, 1000)
        for row in cell(
            size if n == 1000 else -(-size // 3), n, zeros, is_two_part, population, rng
        )
    ]
    numbers = ["bias", "coverage", "refused"]
    table = pd.DataFrame(rows, columns=["outcome", "zeros", "n", "analysis", *numbers])
    table = table.astype(dict.fromkeys(numbers, float))
    print(
        f"The TNIE's bias and coverage in percent, over {size} data sets (a third if n < 1000):\n"
    )
    print(
        (100 * table.pivot_table(numbers, ["outcome", "zeros", "n"], "analysis"))
        .round(1)
        .to_string()
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
