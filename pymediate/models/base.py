"""What the engine and the inference layer ask of a model."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from pymediate.arrays import Array
from pymediate.design.formula import Formula
from pymediate.design.matrix import Design
from pymediate.models.links import Link
from pymediate.sampling import Sample

Support: TypeAlias = Literal["binary", "counts", "positive", "real"]


class Law(Protocol):
    """The distribution of a mediator, given its mean and a dispersion.

    Its log density is `log_base(y) - deviance(y, mean) / (2 * dispersion)`, up to terms without y.
    A law with real support is normal.
    """

    support: Support

    def window(self, mean: Array, dispersion: float, reach: float) -> tuple[Array, Array]:
        """Return limits beyond which lies about as little as beyond `reach` normal deviates."""

    def log_base(self, y: Array) -> Array:
        """Return the part of the log density that depends on y alone."""

    def deviance(self, y: Array, mean: Array) -> Array:
        """Return the unit deviance."""

    def canonical(self, mean: Array) -> Array:
        """Return the natural parameter at unit dispersion."""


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


class Model(Protocol):
    """A model on the rows of the analysis.

    `params` holds a coefficient for each column of `design`. A mediator's ends with the log of
    its dispersion.
    """

    design: Design
    link: Link
    offset: Array
    observed: Array
    params: Array

    @property
    def law(self) -> Law:
        """The distribution of the response."""

    def check_law(self) -> None:
        """Raise if only the mean of `law` can be trusted."""

    def covariance_root(self, kind: str, sample: Sample) -> Array:
        """Return L with LL' the covariance of `params`.

        `kind` is "model", "HC0" to "HC3", "cluster", or "fitted" for the fit's own matrix.
        """

    def refitter(self) -> Refitter:
        """Return the model in the form that the bootstrap uses."""


@dataclass(frozen=True)
class Covariance:
    """A kind of `Model.covariance_root`, its name, and whether it lets rows be correlated."""

    kind: str
    name: str
    clusters: Array | None = None
    allows_dependence: bool = False


class Fit(Protocol):
    """A user's fit, on its own rows."""

    formula: Formula
    weights: Array
    repeats: Array
    covariance: Covariance

    def on_rows(self, rows: Array, sample: Sample, *, is_mediator: bool) -> Model:
        """Return the model on some of the fit's rows, refitted if any that count are left out."""
