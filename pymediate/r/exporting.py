"""Hand a result, or a data frame, to R."""

from typing import Any

import numpy as np

from pymediate.design.columns import as_frame
from pymediate.engine.effects import EFFECTS
from pymediate.errors import ArgumentError, DataError
from pymediate.r.embedded import call, wrap
from pymediate.r.frames import pack_column
from pymediate.results.mediation import MediationResult


def to_r(result: Any) -> Any:
    """Return a result as R's `mediate` object, or a pandas or polars frame as an R data frame.

    R's `summary()`, `plot()` and `test.TMint()` work on the object, and show pymediate's
    numbers. It holds no fits, so `medsens()` and `test.modmed()` do not. With several mediators
    it holds the joint effects.

    Raises
    ------
    MediationError
        If R or rpy2 is missing, or R would mislabel the result: ratios, or the delta method.
    """
    if isinstance(result, MediationResult):
        return wrap(call("as_mediate", *_fields(result)))
    try:
        frame = as_frame(result)
    except DataError:
        raise ArgumentError(
            f"to_r takes a result of mediate() or a data frame; got a {type(result).__name__}."
        ) from None
    names = list(getattr(result, "columns", result))
    if len(set(map(str, names))) < len(names):
        raise DataError("The data has several columns of one name. Keep or rename one of each.")
    columns = [pack_column(frame.column(name), name) for name in names]
    return wrap(call("unpack_frame", list(map(str, names)), columns))


def _fields(result: MediationResult) -> tuple[dict[str, Any], dict[str, Any], list[str] | None]:
    if result.scale != "difference":
        raise ArgumentError(
            f"The result has scale={result.scale!r}, and R's summary, plot and test take effects "
            "for differences. Hand over to_r(result.tidy()) instead."
        )
    if result.method == "delta":
        raise ArgumentError(
            "R has no delta method, and its summary would call these intervals quasi-Bayesian. "
            "Use another method, or hand over to_r(result.tidy())."
        )
    is_ordered = result.categories is not None
    effects = {
        name.replace("_", "."): {
            "estimate": getattr(result, "tau_coef" if name == "tau" else name),
            "ci": np.array(getattr(result, f"{name}_ci")),
            "p": getattr(result, f"{name}_p"),
            "sims": getattr(result, f"{name}_sims"),
        }
        for name, effect, *_ in EFFECTS
        if not (is_ordered and effect == "prop_mediated")
    }
    facts = {
        "boot": result.method == "bootstrap",
        "boot.ci.type": result.boot_ci_type,
        "treat": str(result.treat),
        "mediator": result.mediator,
        "covariates": {str(k): _scalar(v) for k, v in result.covariates.items()} or None,
        "INT": result.interaction,
        "conf.level": result.conf_level,
        "control.value": _scalar(result.control_value),
        "treat.value": _scalar(result.treat_value),
        "nobs": result.nobs,
        "sims": result.sims - result.n_failed,
        "robustSE": "HC" in (result.covariance or ""),
        "arms.agree": result.arms_agree,
        "notes": list(result.notes),
    }
    return effects, facts, [str(label) for label in result.categories or ()] or None


def _scalar(value: Any) -> Any:
    return value if isinstance(value, int | float | np.number | np.bool_) else str(value)
