"""Schultzberg's (2016) two-part mediation models, fitted from a data frame in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from pandas.api.types import is_list_like

from pymediate.analyses import options
from pymediate.analyses.mediate import mediate
from pymediate.analyses.variables import find_name
from pymediate.design.frame import Frame
from pymediate.design.limits import Limit
from pymediate.design.writing import callers_names, quoted
from pymediate.errors import ArgumentError
from pymediate.models.fitters import two_part as fitter
from pymediate.models.fitters.inputs import choose
from pymediate.models.fitters.linear import least_squares
from pymediate.results.mediation import MediationResult

_ROLES = ("mediator", "outcome")


def mediate_two_part(
    data: Any,
    *,
    treat: str,
    mediator: str,
    outcome: str,
    adjust: str | Sequence[str] | None = None,
    two_part: str | Sequence[str] = ("mediator",),
    interaction: bool = True,
    free_slopes: bool = False,
    link: str | Mapping[str, str] = "probit",
    dist: str | Mapping[str, str] = "lognormal",
    limit: float | Mapping[str, float] = 0,
    side: str | Mapping[str, str] = "lower",
    weights: Any = None,
    **others: Any,
) -> MediationResult:
    """Estimate mediation effects when the mediator, the outcome or both pile up at a limit.

    Parameters
    ----------
    data, treat, mediator, outcome
        A frame and three of its columns. Rows with a missing value in either model are dropped.
    adjust
        The covariates of both models: a list of columns, or formula terms in one string.
    two_part
        "mediator", "outcome" or both. The other gets a linear model.
    interaction
        Whether the treatment changes the slope of the mediator's amount.
    free_slopes
        Whether the treatment and covariates have other slopes at the mediator's limit than off it.
    link, dist, limit, side
        As in `models.two_part`. Each may be a dict with the keys "mediator" and "outcome".
    weights
        Sampling weights: a column's name or a vector.
    **others
        Passed to `mediate`, such as `covariates`, `treat_value`, `cluster` or `method`.
    """
    given = list(two_part) if is_list_like(two_part) else [two_part]
    roles = {options.choice("two_part", role, _ROLES) for role in given}
    if not roles:
        raise ArgumentError('two_part must hold "mediator", "outcome" or both.')
    parts = _by_role(link=link, dist=dist, limit=limit, side=side)
    x, m, y, baseline = _terms(data, treat, mediator, outcome, adjust)
    amount, groups = m, []
    if "mediator" in roles:
        amount, indicator = _two_groups(m, parts["mediator"])
        groups = [indicator] + [f"{indicator}:({baseline})"] * options.flag(
            "free_slopes", free_slopes
        )
    through = [amount] + [f"{amount}:{x}"] * options.flag("interaction", interaction)
    formulas = [f"{m} ~ {baseline}", f"{y} ~ {' + '.join([baseline, *groups, *through])}"]
    names = callers_names()
    fits = [
        fitter.two_part(formula, data, weights=weights, eval_env=names, **parts[role])
        if role in roles
        else least_squares(formula, data, weights, names)
        for role, formula in zip(_ROLES, formulas, strict=True)
    ]
    return mediate(*fits, treat=treat, dropobs=others.pop("dropobs", True), **others)


def _by_role(**settings: Any) -> dict[str, dict[str, Any]]:
    by_role: dict[str, dict[str, Any]] = {role: {} for role in _ROLES}
    for name, value in settings.items():
        for role, own in (
            value if isinstance(value, Mapping) else dict.fromkeys(_ROLES, value)
        ).items():
            by_role[options.choice(f"a key of {name}", role, _ROLES)][name] = own
    return by_role


def _terms(data: Any, treat: Any, mediator: Any, outcome: Any, adjust: Any) -> list[str]:
    """Return the three columns as terms, and the treatment's sum with the covariates."""
    columns = Frame(data, 0).names
    listed = list(adjust) if is_list_like(adjust) else [adjust] * (adjust in columns)
    named = [("treat", treat), ("mediator", mediator), ("outcome", outcome)]
    named += [("adjust", name) for name in listed]
    found = [find_name(argument, name, columns, "a column of the data") for argument, name in named]
    for name in (name for name in found[:3] if found.count(name) > 1):
        raise ArgumentError(f"The column {name!r} is given in two roles. Give it one.")
    x, m, y, *covariates = map(quoted, found)
    written = [f"({adjust})"] if isinstance(adjust, str) and adjust.strip() and not listed else []
    return [x, m, y, " + ".join([x, *covariates, *written])]


def _two_groups(m: str, part: dict[str, Any]) -> tuple[str, str]:
    """Return the terms for a two-part mediator's amount, and for being off its limit."""
    limit = Limit.read(part.get("limit", 0), part.get("side", "lower"))
    where = (
        ""
        if limit == Limit(0, 1)
        else f", {limit.value!r}, {'lower' if limit.sign > 0 else 'upper'!r}"
    )
    if choose("dist", part.get("dist", "lognormal"), fitter.DISTRIBUTIONS) != "normal":
        return f"pymediate.logpos({m}{where})", f"pymediate.positive({m}{where})"
    return (
        m if limit.value == 0 else f"np.subtract({m}, {limit.value!r})",
        f"pymediate.positive({m}{where})",
    )
