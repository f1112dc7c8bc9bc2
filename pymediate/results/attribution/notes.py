"""What a reader of an attribution must know: its setting, and the doubts about it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pymediate.engine.attribution import Attribution, Mixture
from pymediate.errors import listing
from pymediate.models.attribution.classes import N_CELLS, class_codes
from pymediate.results.attribution.variables import Variables, setting

_FEWEST_EVENTS_PER_COEFFICIENT = 5
_VISIBLE_GAP = 5e-5


def facts(fit: Attribution, variables: Variables, n_dropped: int) -> dict[str, str]:
    """Return the lines under the table."""
    dropped = f" ({n_dropped:,} incomplete rows dropped)" if n_dropped else ""
    lines = {
        "Exposures": f"{setting(variables.first, 1)}, {setting(variables.second, 1)}",
        "Outcome": setting(variables.outcome, 1),
        "Sample size": f"{int(fit.rows.counts.sum()):,}{dropped}",
        "Monotonicity": "assumed" if fit.monotone else "not assumed",
    }
    if covariates := variables.covariates.variables:
        lines["Adjusted for"] = variables.covariates.formula or ", ".join(map(str, covariates))
    if fit.mixture is not None:
        chosen = " (chosen by BIC)" * (len(fit.mixture.candidates) > 1)
        lines["Secondary"] = str(variables.secondary)
        lines["Components"] = fit.mixture.best.layout.components + chosen
    if fit.refits is not None:
        lines["Resamples"] = f"{fit.refits.is_kept.sum():,}"
    return lines


def notes(
    fit: Attribution, variables: Variables, broken: Sequence[tuple[int, int]], shown: pd.DataFrame
) -> Iterator[str]:
    """Yield the cautions. `shown` is the table that they accompany."""
    if fit.mixture is None:
        yield (
            "The data identify only the bounds. The estimate is the most even split within them, "
            "and the intervals cover the bounds."
        )
    else:
        yield from _about_mixture(fit, fit.mixture, variables)
        gaps = np.maximum(shown["lower"] - shown["estimate"], shown["estimate"] - shown["upper"])
        if gaps.max() > _VISIBLE_GAP:
            yield (
                "An estimate can lie outside its bounds. They take the observed risks as exact, "
                f"while the likelihood also learns about the risks from {variables.secondary}."
            )
    if broken:
        where = " at some values of the covariates" * (len(fit.rows.x) > 1)
        yield (
            f"The observed risks break monotonicity{where}, within sampling error: "
            f"{'; '.join(map(variables.inequality, broken))}. "
            "The order-constrained estimate of the risks is used."
        )
    yield from _about_cells(fit, variables)
    if fit.refits is not None and (lost := int((~fit.refits.is_kept).sum())):
        yield (
            f"{lost:,} resamples had an empty exposure cell and were left out. With so few rows "
            "in a cell, the intervals are rough."
        )


def _about_mixture(fit: Attribution, mixture: Mixture, variables: Variables) -> Iterator[str]:
    checks, name, codes = mixture.identification, variables.secondary, class_codes(fit.monotone)
    alike = "; ".join(", ".join(codes[k] for k in classes) for classes in checks.alike)
    reasons = []
    if not checks.is_determined:
        reasons.append(f"{name} does not tell enough classes apart (alike: {alike})")
    elif not checks.beats_classless:
        reasons.append(f"BIC prefers a model in which {name} is unrelated to the classes")
    if not checks.fits_risks:
        reasons.append(f"the normal model of {name} implies risks unlike the observed ones")
    if checks.heap is not None:
        reasons.append(
            f"a normal component has collapsed onto the rows with {name}={checks.heap:.6g}"
        )
    if checks.outlier is not None:
        reasons.append(
            f"{name}={checks.outlier:.6g} is so far from the rest that it can take a class for "
            "itself (correct such values, or set them to NaN)"
        )
    if checks.rivals_disagree:
        reasons.append("maxima that are nearly as high give different shares")
    if not mixture.best.converged:
        reasons.append("the search for the maximum did not converge")
    if reasons:
        widened = " The intervals are widened to cover the bounds." * (fit.refits is not None)
        yield (
            f"The shares are not identified: {', and '.join(reasons)}. The likelihood does not "
            f"pin them down, so rely on the bounds and not on the estimates.{widened}"
        )
    if checks.alike and checks.is_determined:
        yield f"These classes are not distinct in {name}, by BIC: {alike}."


def _about_cells(fit: Attribution, variables: Variables) -> Iterator[str]:
    tally, width = fit.rows.tally(fit.rows.counts), len(fit.rows.x)
    rarer = tally.sum(axis=-1).min(axis=0)

    def named(cells: Sequence[int]) -> str:
        return listing(variables.cell(cell) for cell in cells)

    if fit.mixture is not None and (uniform := np.flatnonzero(rarer == 0).tolist()):
        yield (
            f"Every row of {named(uniform)} has the same outcome. The classes that this rules out "
            "have intervals from the risks alone."
        )
    if width == 1:
        return
    if few := np.flatnonzero(rarer < _FEWEST_EVENTS_PER_COEFFICIENT * width).tolist():
        yield (
            f"{named(few)}: too few cases or non-cases for {width} coefficients. Overfitted risks "
            "make the bounds too narrow, so consider fewer covariates."
        )
    ranks = [np.linalg.matrix_rank(fit.rows.x[:, seen], 1e-8) for seen in tally.sum(axis=0) > 0]
    if lacking := [cell for cell in range(N_CELLS) if ranks[cell] < width]:
        yield (
            f"Some values of the covariates never occur with {named(lacking)}. The risks there "
            "are extrapolated from the other cells."
        )
