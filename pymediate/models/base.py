"""What the engine and the inference layer ask of a model."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pymediate.arrays import Array
from pymediate.design.formula import Formula, read_formula
from pymediate.design.matrix import Design
from pymediate.design.scales import Transformed
from pymediate.errors import ModelError
from pymediate.models.covariance import Covariance, read_covariance
from pymediate.models.laws import Law
from pymediate.models.links import Identity, Link
from pymediate.sampling import Sample


class Refitter(Protocol):
    """A model as plain arrays, which can be sent to a worker."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one refit takes."""

    def __call__(self, counts: Array) -> tuple[Array, Array]:
        """Refit once for each row of `counts`, which says how often each data row is drawn.

        Returns the parameters, NaN where a fit failed, and rival parameters that fit as well.
        The two differ only where a resample leaves some coefficient undetermined.
        """


class Model:
    """A model on the rows of the analysis.

    Attributes
    ----------
    params
        A coefficient for each column of `design`, for each linear index in turn. Any extras
        follow, such as a scale or thresholds, which `link` and `law` read.
    n_indices
        The number of linear indices, or None for a single one without an axis of its own.
    offset
        Added to the first index.
    link
        Takes the indices to the mean response, or to the probability of each category.
    law
        The distribution of a mediator.
    scale
        Takes a mediator's `observed` to its column, if the model and not the formula transforms it.
    units
        What an outcome's effects are differences in.
    categories
        The labels of an outcome that has one effect a category.
    is_probability
        Whether the mean is the probability of one event.
    is_hazard
        Whether it is a hazard, of which only differences are known.
    """

    design: Design
    params: Array
    offset: Array
    observed: Array
    link: Link
    law: Law
    units: str
    scale: Transformed | None = None
    n_indices: int | None = None
    categories: tuple[Any, ...] | None = None
    is_probability = is_hazard = False
    notes: tuple[str, ...] = ()

    @property
    def has_odds(self) -> bool:
        """Whether the mean is a probability, be it only because the response is 0 or 1."""
        if self.is_probability or self.categories is not None:
            return True
        return isinstance(self.link, Identity) and bool(np.isin(self.observed, (0, 1)).all())

    @property
    def groups(self) -> Array | None:
        """Each row's group, if some coefficients vary by group."""
        return None

    def layout(self) -> tuple[Array, Array]:
        """Return where `params` holds the coefficients, by [index and] column, and the extras."""
        width = self.design.matrix.shape[1]
        coefficients = np.arange(width * (self.n_indices or 1))
        extras = np.arange(len(coefficients), len(self.params))
        return coefficients.reshape(-1, width) if self.n_indices else coefficients, extras

    def departures(self, rows: Array) -> list[tuple[int, Array]]:
        """Return each column that varies by group, with its rows' departures' positions."""
        return []

    def check_law(self) -> None:
        """Raise if only the mean of `law` can be trusted."""

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """Return L with LL' the covariance of `params`, for a `Covariance.kind`."""
        raise NotImplementedError

    def influence(self) -> Array:
        """Return each row's influence on the estimates, along the columns of `covariance_root`."""
        raise NotImplementedError

    def refitter(self) -> Refitter:
        """Return the model in the form that the bootstrap uses."""
        raise NotImplementedError


@dataclass(frozen=True)
class Use:
    """What a model is for: the mediator's distribution, or a quantity of the outcome.

    `meets_steps` says that the outcome model has a threshold in the mediator.
    """

    is_mediator: bool
    quantity: str = "mean"
    time: float | None = None
    meets_steps: bool = False


class Fit:
    """A user's fit, on its own rows. Each family's adapter derives from it.

    Attributes
    ----------
    role
        What messages call the model.
    weights, repeats
        Each row's sampling weight, and how many identical rows it stands for.
    quantities
        The values of `Use.quantity` that it offers as an outcome.
    joins_others
        Whether it can be one of several mediators.
    """

    quantities: tuple[str, ...] = ("mean",)
    joins_others = True

    def __init__(self, fit: Any, role: str) -> None:
        self.fit, self.role = fit, role
        self.formula = self.read_formula()
        self.weights = self.repeats = np.ones(len(self.formula.rows))
        self.covariance = self.read_covariance()

    def read_formula(self) -> Formula:
        """Return the fit's rows, design and response."""
        return read_formula(self.fit.model, self.role)

    def read_covariance(self) -> Covariance:
        """Return the covariance that the fit asks for."""
        return read_covariance(self.fit)

    def on_rows(self, rows: Array, sample: Sample, use: Use) -> Model:
        """Return the model on some of the fit's rows, refitted if `loses_rows`."""
        raise NotImplementedError

    def alone(self) -> tuple[Model, Sample]:
        """Return the model as an outcome on all its rows, unweighted, and those rows."""
        ones = np.ones(len(self.weights))
        sample = Sample(ones, ones)
        with np.errstate(all="ignore"):
            return self.on_rows(np.arange(len(ones)), sample, Use(is_mediator=False)), sample

    def loses_rows(self, rows: Array) -> bool:
        """Whether any row that counted in the fit is left out."""
        return len(rows) < int(np.count_nonzero(self.weights * self.repeats))

    def read_offset(self) -> Array:
        """Return the offset plus the log of the exposure, which statsmodels has already taken."""
        parts = (getattr(self.fit.model, name, None) for name in ("offset", "exposure"))
        return sum((part for part in parts if part is not None), np.zeros(len(self.weights)))

    def refuse_as_mediator(self, use: Use, what: str, remedy: str) -> None:
        """Raise if this model, which is `what`, is to be the mediator's."""
        if use.is_mediator:
            raise ModelError(f"{self.role} is {what}, which can only be the outcome. {remedy}")
