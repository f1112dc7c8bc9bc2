"""Put the estimates and bounds of the experimental designs into results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymediate.analyses.designs.data import (
    sample_fields,
)
from pymediate.arrays import Array
from pymediate.design.coded import CodedColumns
from pymediate.engine.designs import bounds
from pymediate.inference.blocks import numerical_work
from pymediate.inference.statistic import Resampling
from pymediate.results.designs import (
    ARMS,
    DesignEstimates,
)
from pymediate.results.tabular import effect_table, from_draws

ARM_NAMES = ("control", "treated")


def resampled_estimates(
    design: str,
    effects: Callable[[Array], Array],
    counts: Array,
    resampling: Resampling,
    level: float,
    fields: Mapping[str, Any],
) -> DesignEstimates:
    """Return the effects at the observed `counts`, with percentile intervals."""
    with numerical_work():
        (estimate,) = effects(counts.reshape(1, -1))
        draws = resampling.of_counts(effects, counts.ravel(), "a cell that is needed was empty")
    return DesignEstimates(
        _table=effect_table(ARMS, estimate=estimate, **from_draws(draws, level)),
        design=design,
        conf_level=level,
        boot=True,
        sims=resampling.sims,
        n_failed=resampling.sims - len(draws),
        **fields,
    )


def bounds_table(
    labels: Mapping[str, tuple[str, str]], ends: Sequence[bounds.Bounds]
) -> pd.DataFrame:
    """Return the table of a pair of bounds for each label."""
    lower, upper = np.transpose(ends)
    return effect_table(labels, lower=lower, upper=upper)


def design_fields(columns: CodedColumns, names: Mapping[str, str]) -> dict[str, Any]:
    """Return what the result of a design says of its columns and rows."""
    mediators = [str(name) for argument, name in names.items() if argument.startswith("med")]
    facts = {"Treatment": names["treat"], "Mediator": ", ".join(mediators)}
    return sample_fields(columns, facts | {"Outcome": names["outcome"]})
