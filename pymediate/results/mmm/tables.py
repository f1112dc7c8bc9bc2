"""Labelled tables from the arrays of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymediate.arrays import Array
from pymediate.engine.mmm.debiased import Debiased
from pymediate.engine.mmm.resampling import SOURCES
from pymediate.engine.mmm.study import Study


def labels(study: Study, role: str) -> "pd.Index[Any]":
    """Return the names of every "exposure", "mediator", "outcome" or "covariate"."""
    return pd.Index(getattr(study, f"{role}s"), name=role, tupleize_cols=False)


def labelled(values: Array, study: Study, rows: str, columns: str) -> pd.DataFrame:
    """Return a copy of `values`, whose rows and columns have these roles."""
    return pd.DataFrame(values, labels(study, rows), labels(study, columns), copy=True)


def arrows(*names: Sequence[Any]) -> list[str]:
    """Name each path by its variables."""
    return [" → ".join(map(str, path)) for path in zip(*names, strict=True)]


def interval_table(study: Study, found: Debiased, penalized: Array, level: float) -> pd.DataFrame:
    """Return a row for each exposure and outcome."""
    from scipy.stats import false_discovery_control

    estimate, error, dof = found.estimate.ravel(), found.std_error.ravel(), found.dof.ravel()
    margin = special.stdtrit(dof, (1 + level) / 2) * error
    with np.errstate(all="ignore"):
        p_value = 2 * special.stdtr(dof, -np.abs(np.where(estimate == 0, 0, estimate / error)))
    adjusted, is_tested = np.full_like(p_value, np.nan), ~np.isnan(p_value)
    adjusted[is_tested] = false_discovery_control(p_value[is_tested])
    exposure, outcome = np.indices(penalized.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "effect": "indirect",
            "exposure": labels(study, "exposure")[exposure],
            "outcome": labels(study, "outcome")[outcome],
            "estimate": estimate,
            "std_error": error,
            "conf_low": estimate - margin,
            "conf_high": estimate + margin,
            "p_value": p_value,
            "p_adjusted": adjusted,
            "penalized": penalized.ravel(),
        }
    )


def score_table(study: Study, predictions: Array) -> pd.DataFrame:
    """Return a row for each outcome and source of predictions[source, row, outcome]."""
    truth = study.y - study.y.mean(axis=0)
    centered = predictions - predictions.mean(axis=1, keepdims=True)
    squared_error = ((predictions - study.y) ** 2).mean(axis=1)
    variance = np.where(np.ptp(study.y, axis=0) > 0, study.y.var(axis=0), np.nan)
    with np.errstate(all="ignore"):
        correlation = (centered * truth).mean(axis=1) / np.sqrt(centered.var(axis=1) * variance)
    scores = {
        "r2": 1 - squared_error / variance,
        "rmse": np.sqrt(squared_error),
        "correlation": correlation,
    }
    rows = pd.MultiIndex.from_product([labels(study, "outcome"), pd.Index(SOURCES, name="source")])
    return pd.DataFrame(
        {name: value.T.ravel() for name, value in scores.items()}, rows
    ).reset_index()
