"""What inference asks of the quantities that it is about."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from pymediate.arrays import Array
from pymediate.errors import ArgumentError

# Draws times the parameters or means of each. An array of as many takes 2 GB.
MOST_DRAWN = 250_000_000


def check_size(sims: int, count: int, what: str = "parameters") -> None:
    """Raise if `sims` draws of `count` numbers each are too many to keep."""
    if sims * count > MOST_DRAWN:
        raise ArgumentError(
            f"{sims:,} draws of {count:,} {what} are past the limit of {MOST_DRAWN:,} numbers. "
            f"Pass sims={MOST_DRAWN // count:_} or fewer."
        )


class Means(Protocol):
    """Counterfactual means as a function of the parameters, held as plain arrays."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return means[draw, output, scenario] over the sample, or each draw's resample."""


class Derived(Protocol):
    """Further parameters, which each resample estimates after refitting its models."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one resample takes."""

    def __call__(self, params: Array, counts: Array) -> Array:
        """Return them for each resample, given its models' parameters."""


@dataclass(frozen=True)
class Plan:
    """The means at the fitted parameters, and a way to compute them at others.

    Attributes
    ----------
    estimate
        The means, as estimate[output, scenario]. An output is one category of an outcome.
    by_row
        Each row's share of it, as by_row[row, output, scenario].
    verify
        Takes the draws' parameters and means, and raises if they give no reliable interval.
    """

    estimate: Array
    by_row: Array
    means: Means
    verify: Callable[[Array, Array], None]


# Given the draws to come, and whether they will come with counts.
Planner: TypeAlias = Callable[[Array, bool], Plan]


@dataclass(frozen=True)
class Widening:
    """Each draw's distance from `center` is multiplied by scales[draw, output, 1].

    That is done last and on the effects' own scale, so that it moves no estimate.
    """

    scales: Array
    center: Array
    is_probability: bool


@dataclass(frozen=True)
class Draws:
    """The means at the fitted parameters, and at each draw or resample.

    Attributes
    ----------
    jackknife
        The means with each unit left out, if they were asked for.
    jackknife_weights
        How many of the sample's units each of those stands for.
    row_error
        The part of `draws` that is the error of having sampled the rows or groups. It was added
        to the means, so a ratio scale adds it to their logs instead.
    root
        For the delta method, the means' change for each of some independent standard normals.
    widening, df
        The allowance for few clusters: of draws, and of the delta method.
    """

    estimate: Array
    draws: Array
    n_failed: int = 0
    jackknife: Array | None = None
    jackknife_weights: Array | None = None
    row_error: Array | None = None
    root: Array | None = None
    widening: Widening | None = None
    df: float | None = None

    def plus(self, error: Array) -> "Draws":
        """Add to the draws and to `row_error`."""
        total = error if self.row_error is None else self.row_error + error
        return replace(self, draws=self.draws + error, row_error=total)
