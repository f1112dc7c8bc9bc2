"""Checks of the priors and of the length of the run."""

from numbers import Real
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.design.columns import as_names
from pymediate.errors import ArgumentError
from pymediate.models.shrinkage.prior import Prior

_SMALLEST, _LARGEST = 1e-8, 1e8


def read_count(name: str, value: Any, fewest: int, most: int) -> int:
    """Return a whole number within limits."""
    if not (_is_within(value, fewest, most) and value % 1 == 0):
        raise ArgumentError(
            f"{name} must be a whole number from {fewest} to {most:,}; got {value!r}."
        )
    return int(value)


def read_prior(
    prior: object, covariance: object, exposures: Any, mediators: Any, precision: Any, probit: Any
) -> Prior:
    """Return the priors, refusing hyperparameters that the flat prior would ignore."""
    if not _is_within(probit, _SMALLEST, _LARGEST):
        raise ArgumentError(
            f"probit_variance must be from {_SMALLEST:g} to {_LARGEST:g}; got {probit!r}."
        )
    read = Prior(
        options.choice("prior", prior, ["laplace", "flat"]) == "flat",
        options.choice("covariance", covariance, ["full", "diagonal"]) == "full",
        _read_gamma("exposure_shrinkage", exposures, _SMALLEST),
        _read_gamma("mediator_shrinkage", mediators, _SMALLEST),
        _read_gamma("precision_prior", precision, 0),
        float(probit),
    )
    if read.is_flat and read != Prior(
        True, read.is_correlated, probit_variance=read.probit_variance
    ):
        raise ArgumentError(
            'prior="flat" has no exposure_shrinkage, mediator_shrinkage or precision_prior. '
            'Leave them out, or pass prior="laplace".'
        )
    return read


def _read_gamma(name: str, value: Any, smallest: float) -> tuple[float, float]:
    pair = [] if isinstance(value, dict | set) else as_names(value)
    if len(pair) != 2 or not all(_is_within(number, smallest, _LARGEST) for number in pair):
        raise ArgumentError(
            f"{name} must be a Gamma prior's (shape, rate), each from {smallest:g} to "
            f"{_LARGEST:g}, such as (1, 0.1); got {value!r}."
        )
    return float(pair[0]), float(pair[1])


def _is_within(value: Any, low: float, high: float) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool | np.bool_)
    return is_number and low <= value <= high
