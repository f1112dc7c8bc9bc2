"""`mediate` under the argument names of R's multimediate package."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.mediate import mediate
from pymediate.arrays import Array
from pymediate.models.fitters.aalen import Aalen
from pymediate.results.mediation import MediationResult

_R_PERYR = 100_000


def multimediate(
    lmodel_m: Sequence[Any],
    model_y: Any,
    *,
    treat: str,
    correlated: bool = True,
    treat_value: Any = None,
    control_value: Any = None,
    J: int = 1000,
    conf_level: float = 0.95,
    fun: str | Callable[[Array], float] | None = None,
    data: Any = None,
    peryr: float = _R_PERYR,
    **others: Any,
) -> MediationResult:
    """Estimate the effects through several mediators that do not cause one another.

    Parameters
    ----------
    lmodel_m, model_y, treat, treat_value, control_value, conf_level, **others
        As in `mediate`, where the list of mediator models is `model_m`.
    correlated
        Whether the mediators' errors may be correlated. Unlike R's, the default allows it.
    J
        The number of draws.
    fun
        "mean", "median" or a function, which takes each effect's draws to its estimate. By
        default, the estimates are those of `mediate`.
    data
        Not needed, since the fits hold their data.
    peryr
        For an additive hazards outcome, the person-time that hazard differences are per.

    References
    ----------
    Jérolon, Baglietto, Birmelé, Alarcon and Perduca (2021). Causal mediation analysis in presence
    of multiple mediators uncausally related. The International Journal of Biostatistics, 17(2).
    """
    if isinstance(fun, str) or not (fun is None or callable(fun)):
        fun = getattr(np, options.choice("fun", fun, ["mean", "median"]))
    result = mediate(
        lmodel_m,
        model_y,
        treat=treat,
        correlated=correlated,
        treat_value=treat_value,
        control_value=control_value,
        conf_level=conf_level,
        peryr=peryr if isinstance(getattr(model_y, "model", None), Aalen) else None,
        sims=others.pop("sims", J),
        **others,
    )
    return result.centered(fun) if callable(fun) else result
