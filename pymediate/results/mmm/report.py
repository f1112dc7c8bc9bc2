"""The summary of a many-to-many-to-many fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.mmm.fitting import Stages
from pymediate.engine.mmm.paths import count_paths, largest
from pymediate.engine.mmm.study import Penalty, Study
from pymediate.errors import listing
from pymediate.results.mmm.tables import arrows
from pymediate.summary import Summary, lay_out, number_cells

_SHOWN = 10


def summarize_fit(
    study: Study, penalty: Penalty, stages: Stages, paths: pd.DataFrame, n_dropped: int
) -> Summary:
    """Lay out the fit, given its strongest `paths`."""
    tables = {
        "Largest indirect effects, by standardized size": _largest_effects(study, stages),
        "Strongest paths, by standardized size": pd.DataFrame(
            paths[["alpha", "beta", "estimate", "standardized"]].to_numpy(),
            arrows(*(paths[role].tolist() for role in ("exposure", "mediator", "outcome"))),
            ["Alpha", "Beta", "Estimate", "Standardized"],
        ),
    }
    n, nonzero = len(study.y), (stages.alpha, stages.beta, stages.gamma)
    facts = {
        "Sample size": f"{n:,}"
        + f" in {study.n_groups:,} groups" * (study.n_groups < n)
        + f" ({n_dropped:,} dropped for missing values)" * (n_dropped > 0),
        "Columns": f"exposures {len(study.exposures):,}, mediators {len(study.mediators):,}, "
        f"outcomes {len(study.outcomes):,}, covariates {len(study.covariates) - 1:,}",
        "Penalty": _describe(penalty),
        "Strength": f"mediators {_strength(stages.first.strength)}, "
        f"outcomes {_strength(stages.second.strength)}",
        "Nonzero": "alpha {:,}, beta {:,}, gamma {:,}".format(*map(np.count_nonzero, nonzero))
        + f", paths {count_paths(stages.alpha, stages.beta):,}",
    }
    notes = list(_left_out(study, stages))
    if paths.empty:
        notes.append("No path was selected.")
    if not penalty.is_absent:
        notes.append(
            "The penalty shrinks these estimates, and keeps some that are noise. tidy() gives "
            "debiased indirect effects with intervals and tests."
        )
    cells = {heading: number_cells(table) for heading, table in tables.items() if len(table)}
    return lay_out("Many-to-Many-to-Many Mediation Analysis", cells, facts, notes)


def _largest_effects(study: Study, stages: Stages) -> pd.DataFrame:
    indirect = stages.indirect
    standardized = indirect * np.outer(*study.standardizers())
    j, t = np.unravel_index(largest(standardized.ravel(), _SHOWN), indirect.shape)
    return pd.DataFrame(
        {
            "Indirect": indirect[j, t],
            "Direct": stages.gamma[j, t],
            "Standardized": standardized[j, t],
        },
        arrows([study.exposures[k] for k in j], [study.outcomes[k] for k in t]),
    )


def _describe(penalty: Penalty) -> str:
    if penalty.is_absent:
        return "none (least squares)"
    return (
        f"{'group' if penalty.by_row else 'elementwise'}, L1 ratio {penalty.l1_ratio:g}"
        + ", unscaled" * (not penalty.standardize)
        + ", also on covariates" * penalty.on_covariates
        + f", {penalty.folds}-fold cross-validation" * penalty.is_tuned
    )


def _strength(values: Array) -> str:
    return (
        f"{values[0]:.3g}" if np.ptp(values) == 0 else f"{values.min():.3g} to {values.max():.3g}"
    )


def _left_out(study: Study, stages: Stages) -> Iterator[str]:
    names, original = study.exposures + study.mediators, stages.second.original
    flat = [names[k] for k in np.flatnonzero(original < 0)]
    flat += [study.outcomes[k] for k in np.flatnonzero(~stages.second.varies)]
    if flat:
        yield f"Constant given the covariates, so with coefficients of zero: {listing(flat)}."
    copies = np.flatnonzero((original >= 0) & (original != np.arange(len(original))))
    if len(copies):
        pairs = [(names[k], names[original[k]]) for k in copies]
        yield (
            f"In each of these pairs the first repeats the second, which carries the effect of "
            f"both: {listing(pairs)}."
        )
