"""Analyses that go on from `mediate`. Each returns a function from a method to its table."""

import numpy as np

from pymediate import mediate, medsens, pool

RHO = 0.5


def at_true_rho(design, rows):
    fits = design.fit(rows)

    def table(sims, rng, **method):
        result = mediate(*fits, **design.arguments, sims=2, rng=rng, **method)
        curve = medsens(result, RHO, sims=sims, effect_type="both", rng=rng).tidy()
        return curve[np.isclose(curve["rho"], RHO)]

    return table


def imputed(design, rows, count):
    """Lose half of the outcomes at random, and impute them from their posterior distribution."""
    is_lost = np.arange(len(rows)) % 2 == 1
    terms = np.column_stack([np.ones(len(rows)), rows.t, rows.m, rows.t * rows.m, rows.x])
    seen, y = terms[~is_lost], rows["y"].to_numpy()
    center, (squares,), *_ = np.linalg.lstsq(seen, y[~is_lost])
    model_m = design.mediators[0].fit(rows)

    def fit(rng):
        variance = squares / rng.chisquare(len(seen) - len(center))
        slopes = rng.multivariate_normal(center, variance * np.linalg.inv(seen.T @ seen))
        filled = np.where(is_lost, rng.normal(terms @ slopes, np.sqrt(variance)), y)
        return design.outcome.fit(rows.assign(y=filled))

    def table(rng, **method):
        fits = [fit(rng) for _ in range(count)]
        return pool(
            [mediate(model_m, y, **design.arguments, rng=rng, **method) for y in fits]
        ).tidy()

    return table
