"""Checks of the priors."""

from typing import Any

from pymediate.analyses import options
from pymediate.design.columns import as_names
from pymediate.errors import ArgumentError
from pymediate.models.shrinkage.prior import Prior
from pymediate.results.arguments import is_within

_SMALLEST, _LARGEST = 1e-8, 1e8


def read_prior(
    prior: object, covariance: object, exposures: Any, mediators: Any, precision: Any, probit: Any
) -> Prior:
    """Return the priors, refusing hyperparameters that the flat prior would ignore."""
    if not is_within(probit, _SMALLEST, _LARGEST):
        raise ArgumentError(
            f"probit_variance must be from {_SMALLEST:g} to {_LARGEST:g}; got {probit!r}."
        )
    read = Prior(
        options.choice("prior", prior, ["laplace", "flat"]) == "flat",
        options.choice("covariance", covariance, ["full", "diagonal"]) == "full",
        None if exposures is None else _read_gamma("exposure_shrinkage", exposures, _SMALLEST),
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
    if len(pair) != 2 or not all(is_within(number, smallest, _LARGEST) for number in pair):
        raise ArgumentError(
            f"{name} must be a Gamma prior's (shape, rate), each from {smallest:g} to "
            f"{_LARGEST:g}, such as (1, 0.1); got {value!r}."
        )
    return float(pair[0]), float(pair[1])
