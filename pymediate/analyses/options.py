"""Checks of the arguments that do not depend on the models."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pymediate.errors import ArgumentError, MediationError, listing, suggestion
from pymediate.inference.blocks import Runner
from pymediate.models.base import Fit, Use

FEWEST_SIMS, MOST_SIMS = 2, 1_000_000
MOST_MEDIATORS, MOST_JOBS = 64, 4096


@contextmanager
def naming(part: str) -> Iterator[None]:
    """Begin any error with the part of the call that it is about."""
    try:
        yield
    except MediationError as error:
        raise type(error)(f"In {part}: {error}") from error


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    """Return the choice that `value` spells, in any letter case."""
    for candidate in choices:
        if isinstance(value, str) and _spelling(value) == _spelling(candidate):
            return candidate
    raise ArgumentError(f"{name}={value!r} is not supported. {suggestion(value, choices)}")


def _spelling(text: str) -> str:
    return text.replace("_", "-").replace(" ", "-").casefold()


def flag(name: str, value: object) -> bool:
    """Return a truth value, refusing text such as "False" that would count as true."""
    if not isinstance(value, bool | np.bool_ | Integral) or value not in (0, 1):
        raise ArgumentError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_known(function: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise if one of the keywords `given` to a function is not `known`."""
    for name in (name for name in given if name not in known):
        raise ArgumentError(
            f"{function} has no argument {name!r}. {suggestion(name, sorted(known))}"
        )


def read_sims(sims: Any) -> int:
    """Return the number of draws."""
    if not (isinstance(sims, Real) and FEWEST_SIMS <= float(sims) <= MOST_SIMS and sims % 1 == 0):
        raise ArgumentError(
            f"sims must be a whole number from {FEWEST_SIMS} to {MOST_SIMS:,}; got {sims!r}. "
            "Use 1000 to explore and 10,000 for a paper."
        )
    return round(float(sims))


def read_conf_level(level: Any) -> float:
    """Return the confidence level."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ArgumentError(f"conf_level must be between 0 and 1, such as 0.95; got {level!r}.")
    return float(level)


def read_method(method: object, boot: object, boot_ci_type: object) -> tuple[str, str]:
    """Return the method and the type of interval."""
    method = choice("method", method, ["quasi-bayes", "bootstrap", "delta"])
    interval = choice("boot_ci_type", boot_ci_type, ["perc", "bca"])
    if boot is not None and flag("boot", boot):
        if method == "delta":
            raise ArgumentError('boot=True contradicts method="delta". Pass only one of them.')
        method = "bootstrap"
    elif boot is not None and method == "bootstrap":
        raise ArgumentError('boot=False contradicts method="bootstrap". Pass only one of them.')
    if interval == "bca" and method != "bootstrap":
        raise ArgumentError('boot_ci_type="bca" needs resamples. Pass method="bootstrap" as well.')
    return method, interval


def read_models(given: Any, argument: str = "model_m") -> dict[str, Any]:
    """Return one model, or a list of them, under the names that messages use."""
    if isinstance(given, Mapping):
        given = list(given.values())
    models = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(models) <= MOST_MEDIATORS:
        raise ArgumentError(
            f"{argument} has {len(models)} models, and from 1 to {MOST_MEDIATORS} are supported. "
            "For more mediators, use mediate_mmm."
        )
    return {argument + f"[{k}]" * (len(models) > 1): fit for k, fit in enumerate(models)}


def read_mediators(mediators: Any, mediator: Any) -> list[Any] | None:
    """Return the names given under either spelling of the argument."""
    first, second = (
        None if given is None else list(given) if is_list_like(given) else [given]
        for given in (mediators, mediator)
    )
    if first is not None and second is not None and first != second:
        raise ArgumentError(
            f"mediators={mediators!r} contradicts mediator={mediator!r}. Pass only one."
        )
    return second if first is None else first


def read_use(outcome: Fit, quantity: object, time: Any) -> Use:
    """Return the quantity of the outcome that the effects are about."""
    quantity = choice("quantity", quantity, ["mean", "survival", "rmst", "location"])
    if quantity not in outcome.quantities:
        raise ArgumentError(
            f"model_y does not give quantity={quantity!r}. It gives {listing(outcome.quantities)}; "
            '"survival" and "rmst" are for duration models, and need time.'
        )
    if quantity not in ("survival", "rmst"):
        if time is not None:
            raise ArgumentError(
                'time applies only to a duration outcome with quantity="survival" or "rmst". '
                "Pass one of those, or leave time out."
            )
        return Use(False, quantity)
    if not (isinstance(time, Real) and 0 < float(time) < np.inf):
        raise ArgumentError(f"quantity={quantity!r} needs a time above zero; got time={time!r}.")
    return Use(False, quantity, float(time))


def read_robust_se(robust_se: object) -> str | None:
    """Return the heteroskedasticity-consistent type that was asked for, if any."""
    if isinstance(robust_se, str):
        return choice("robust_se", robust_se, ["HC0", "HC1", "HC2", "HC3"])
    return "HC3" if robust_se is not None and flag("robust_se", robust_se) else None


def read_rng(rng: Any) -> np.random.Generator:
    """Return a generator for a seed, or the caller's own."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ArgumentError(
            f"rng must be a whole number from 0 up, or a NumPy Generator; got {rng!r}."
        ) from error


def read_runner(n_jobs: Any, progress: object, unit: str = "draws") -> Runner:
    """Return where the work runs and whether it shows progress."""
    if n_jobs is not None and not (
        isinstance(n_jobs, Integral) and 0 < abs(int(n_jobs)) <= MOST_JOBS
    ):
        raise ArgumentError(
            f"n_jobs must be a number of workers up to {MOST_JOBS}, or -1 for all cores; got "
            f"{n_jobs!r}."
        )
    return Runner(
        None if n_jobs is None else int(n_jobs),
        None if progress is None else flag("progress", progress),
        unit,
    )
