"""The result of `mediate`."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import EFFECTS
from pymediate.errors import ArgumentError, suggestion
from pymediate.results.groups import GroupEffects, plot_groups
from pymediate.results.plot import plot_effects
from pymediate.results.summary import Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")

_NAMES = {"acme": "ACME", "ade": "ADE", "total": "Total Effect", "prop_mediated": "Prop. Mediated"}
_FOUR_ROWS = ["d_avg", "z_avg", "tau", "n_avg"]
_TEN_ROWS = ["d0", "d1", "z0", "z1", "tau", "n0", "n1", "d_avg", "z_avg", "n_avg"]
_PLOTTED_ARMS = {
    "both": ["treated", "control"],
    **{arm: [arm] for arm in ("control", "treated", "average")},
}
_PLOTTED_EFFECTS = {"indirect": "acme", "direct": "ade", "total": "total"}


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays that end in [output, effect], and whether extreme draws rule their means."""

    estimate: Array
    std_error: Array
    conf_low: Array
    conf_high: Array
    p_value: Array
    draws: Array
    has_wild_draws: bool


class _Field(Generic[T]):
    """A read-only attribute under one of R's names."""

    def __init__(self, read: Callable[[Estimates], T]) -> None:
        self._read = read

    def __get__(self, result: "MediationResult | None", owner: type) -> T:
        return self if result is None else self._read(result._estimates)  # type: ignore[return-value]


def _fields(name: str) -> tuple[_Field[Any], _Field[tuple[Any, Any]], _Field[Any], _Field[Array]]:
    def read(values: Array) -> Any:
        picked = values[..., list(EFFECTS).index(name)]
        picked = picked[..., 0] if picked.shape[-1] == 1 else picked
        return picked.copy() if picked.ndim else float(picked)

    return (
        _Field(lambda e: read(e.estimate)),
        _Field(lambda e: (read(e.conf_low), read(e.conf_high))),
        _Field(lambda e: read(e.p_value)),
        _Field(lambda e: read(e.draws)),
    )


@dataclass(frozen=True, eq=False, repr=False)
class MediationResult:
    """Mediation effects with their intervals and draws. It prints as its summary.

    R's fields are `d0`, `d1`, `d_avg` (ACME), `z0`, `z1`, `z_avg` (ADE), `n0`, `n1`, `n_avg`
    (proportion mediated) and `tau_coef` (total). Each has an interval, a p-value and draws, as
    in `d0_ci`, `d0_p`, `d0_sims` and `tau_ci`. For an ordered or nominal outcome they are
    arrays whose last axis follows `categories`.

    Attributes
    ----------
    units
        What the effects are differences in.
    interaction
        Whether the outcome model has a treatment-mediator interaction.
    arms_agree
        Whether the models make each effect the same in both arms.
    nobs, n_dropped
        The rows used, and the rows of the data that were not.
    covariance
        The covariance of the quasi-Bayesian draws.
    sims, n_failed
        The draws asked for, and the bootstrap resamples among them that were left out.
    """

    _estimates: Estimates
    _: KW_ONLY
    treat: str
    mediator: str
    outcome: str
    units: str
    categories: tuple[Any, ...] | None
    control_value: Any
    treat_value: Any
    interaction: bool
    arms_agree: bool
    nobs: int
    n_dropped: int
    n_clusters: int | None
    weighted: bool
    method: str
    boot_ci_type: str
    covariance: str | None
    target: str
    conf_level: float
    sims: int
    n_failed: int
    _covariates: tuple[tuple[str, Any], ...]
    _notes: tuple[str, ...]
    _groups: GroupEffects | None = None

    d0, d0_ci, d0_p, d0_sims = _fields("d0")
    d1, d1_ci, d1_p, d1_sims = _fields("d1")
    d_avg, d_avg_ci, d_avg_p, d_avg_sims = _fields("d_avg")
    z0, z0_ci, z0_p, z0_sims = _fields("z0")
    z1, z1_ci, z1_p, z1_sims = _fields("z1")
    z_avg, z_avg_ci, z_avg_p, z_avg_sims = _fields("z_avg")
    n0, n0_ci, n0_p, n0_sims = _fields("n0")
    n1, n1_ci, n1_p, n1_sims = _fields("n1")
    n_avg, n_avg_ci, n_avg_p, n_avg_sims = _fields("n_avg")
    tau_coef, tau_ci, tau_p, tau_sims = _fields("tau")

    @property
    def draws(self) -> pd.DataFrame:
        """The draws, with a column under R's name for each row of `tidy()`."""
        draws, columns = self._estimates.draws.swapaxes(1, 2), pd.Index(list(EFFECTS))
        if self.categories is not None:
            columns = pd.MultiIndex.from_product(
                [columns, self.categories], names=[None, "category"]
            )
        return pd.DataFrame(draws.reshape(len(draws), -1), columns=columns, copy=True)

    @property
    def covariates(self) -> dict[str, Any]:
        """The covariates that were held fixed, with their values."""
        return dict(self._covariates)

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions that the summary prints."""
        notes = list(self._notes)
        if self.n_failed:
            notes.append(
                f"{self.n_failed} of {self.sims} resamples failed and were left out: a model did "
                "not converge on them, or they did not determine the effects."
            )
        if self._estimates.has_wild_draws:
            notes.append(
                "A few extreme draws would rule their mean, so the estimates are those at the "
                "fitted coefficients, and the standard errors come from the central 68% of draws."
            )
        if self.categories is not None:
            return tuple(notes)
        if self.tau_ci[0] <= 0 <= self.tau_ci[1]:
            notes.append(
                "The proportion mediated is unstable, because the interval of the total effect "
                "includes zero. Report the ACME and ADE instead."
            )
        elif self.d_avg * self.z_avg < 0:
            notes.append(
                "The ACME and ADE have opposite signs, so the proportion mediated lies outside "
                "0 to 1 and is not a share of the total."
            )
        return tuple(notes)

    def tidy(self, by: str | None = None) -> pd.DataFrame:
        """Return a row for each effect and arm, and for each category if the outcome has them.

        With `by="group"`, return those rows for each group of a mixed model.
        """
        if by is not None:
            return self._by(by).tidy(self.categories)
        numbers = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
        labels = list(EFFECTS.values()) * len(self._estimates.estimate)
        table = pd.DataFrame(labels, columns=["effect", "arm"])
        if self.categories is not None:
            table["category"] = [label for label in self.categories for _ in EFFECTS]
        return table.assign(**{name: getattr(self._estimates, name).flatten() for name in numbers})

    def summary(self) -> Summary:
        """Return R's table, with the contrast, units, sample and method."""
        table, shown = self.tidy(), _FOUR_ROWS if self.arms_agree else _TEN_ROWS
        names = list(EFFECTS) * (len(table) // len(EFFECTS))
        table = table.set_axis(names).loc[shown if self.categories is None else shown[:5]]
        labels = [
            _NAMES[row["effect"]]
            + ("" if self.arms_agree or row["effect"] == "total" else f" ({row['arm']})")
            + ("" if self.categories is None else f": Pr({self.outcome} = {row['category']})")
            for row in table.to_dict("records")
        ]
        return summarize(
            "Causal Mediation Analysis",
            self._method_line(),
            table.set_axis(labels),
            conf_level=self.conf_level,
            n_draws=self.sims - self.n_failed,
            facts=self._facts(),
            notes=self.notes,
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        treatment: str | None = None,
        effect_type: str | Sequence[str] = ("indirect", "direct", "total"),
        by: str | None = None,
    ) -> "Axes":
        """Plot the effects with their intervals.

        Parameters
        ----------
        ax
            The axes to draw on. By default, those of a new figure.
        treatment
            "control", "treated", "average" or "both". By default, both arms if they can differ.
        effect_type
            Any of "indirect", "direct" and "total".
        by
            "group" to plot the effects in each group of a mixed model.
        """
        treatment = treatment or ("average" if self.arms_agree else "both")
        kinds = [effect_type] if isinstance(effect_type, str) else effect_type
        label = f"Difference in the {self.units} ({100 * self.conf_level:g}% CI)"
        effects = [_look_up("effect_type", kind, _PLOTTED_EFFECTS) for kind in kinds]
        arms, label = _look_up("treatment", treatment, _PLOTTED_ARMS), textwrap.fill(label, 64)
        if by is None:
            return plot_effects(self.tidy(), effects, arms, label, ax)
        series = {
            _NAMES[effect] + f" ({arm})" * (arm != "average"): (effect, arm)
            for effect in effects
            for arm in (["average"] if effect == "total" else arms)
        }
        return plot_groups(self.tidy(by), series, self._by(by).name, label, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def _by(self, by: str) -> GroupEffects:
        groups = _look_up("by", by, {"group": self._groups})
        if groups is None:
            raise ArgumentError(
                'by="group" needs a mixed model and method="quasi-bayes". A bootstrap resamples '
                "whole groups, so it says nothing of the uncertainty within one."
            )
        return groups

    def _method_line(self) -> str:
        if self.method != "bootstrap":
            return "Quasi-Bayesian Confidence Intervals"
        kind = "Nonparametric" if self.n_clusters is None else "Cluster"
        interval = "BCa" if self.boot_ci_type == "bca" else "Percentile"
        return f"{kind} Bootstrap Confidence Intervals with the {interval} Method"

    def _facts(self) -> dict[str, str]:
        size = f"{self.nobs}"
        size += f" in {self.n_clusters} clusters" * (self.n_clusters is not None)
        size += ", weighted" * self.weighted
        size += f" ({self.n_dropped} row{'s' * (self.n_dropped != 1)} dropped)"
        facts = {
            "Contrast": f"{self.treat} = {self.treat_value} (treated) "
            f"vs {self.control_value} (control)",
            "Mediator": self.mediator + ", interacting with the treatment" * self.interaction,
            "Units": f"difference in the {self.units}",
            "Held Fixed": ", ".join(f"{name} = {value}" for name, value in self._covariates),
            "Groups": self._groups and f"{len(self._groups.labels)} of {self._groups.name}",
            "Target": self.target,
            "Covariance": self.covariance,
            "Sample Size Used": size,
            "Simulations": f"{self.sims}",
        }
        return {name: text for name, text in facts.items() if text}


def _look_up(argument: str, value: str, choices: dict[str, T]) -> T:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{argument}={value!r} is not supported. {suggestion(value, choices)}")
    return choices[value]
