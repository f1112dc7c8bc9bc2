"""The result of `mediate`."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import EFFECTS, Effects
from pymediate.errors import ArgumentError, look_up
from pymediate.results.estimates import NUMBERS, Estimates, label_rows, without_parts
from pymediate.results.groups import GroupEffects, plot_groups
from pymediate.results.names import EFFECT_NAMES
from pymediate.results.origin import Origin
from pymediate.results.plot import ARMS, EFFECT_TYPES, plot_effects
from pymediate.results.wording import NATURAL_NAMES, Rows, correlation_line, method_line
from pymediate.summary import Summarized, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")


class _Field(Generic[T]):
    """A read-only attribute under one of R's names."""

    def __init__(self, read: Callable[[Estimates[Effects]], T]) -> None:
        self._read = read

    def __get__(self, result: "MediationResult | None", owner: type) -> T:
        return self if result is None else self._read(result._estimates)  # type: ignore[return-value]


def _fields(name: str) -> tuple[_Field[Any], _Field[tuple[Any, Any]], _Field[Any], _Field[Array]]:
    def read(values: Array) -> Any:
        picked = values[..., [label.name for label in EFFECTS].index(name)]
        picked = picked[..., 0] if picked.shape[-1] == 1 else picked
        return picked.copy() if picked.ndim else float(picked)

    return (
        _Field(lambda e: read(e.estimate)),
        _Field(lambda e: (read(e.conf_low), read(e.conf_high))),
        _Field(lambda e: read(e.p_value)),
        _Field(lambda e: read(e.draws)),
    )


@dataclass(frozen=True, eq=False, repr=False)
class MediationResult(Summarized):
    """Mediation effects with their intervals and draws. It prints as its summary.

    R's fields are `d0`, `d1`, `d_avg` (ACME), `z0`, `z1`, `z_avg` (ADE), `n0`, `n1`, `n_avg`
    (proportion mediated) and `tau_coef` (total). Each has an interval, a p-value and draws, as
    in `d0_ci`, `d0_p`, `d0_sims` and `tau_ci`. For an ordered or nominal outcome they are
    arrays whose last axis follows `categories`. With several mediators they are the joint effects.
    `pnie`, `tnie`, `pnde` and `tnde` are other names for `d0`, `d1`, `z0` and `z1`.

    Attributes
    ----------
    units
        What the effects are differences in, or ratios of.
    interaction
        Whether the outcome model has a treatment-mediator interaction.
    nobs, n_dropped
        The rows used, and the rows of the data that were not.
    covariance
        The covariance of the quasi-Bayesian draws.
    sims, n_failed
        The draws asked for, and the bootstrap resamples among them that were left out.
    """

    _estimates: Estimates[Effects]
    _: KW_ONLY
    treat: str
    mediators: tuple[str, ...]
    correlated: bool
    confounders: tuple[str, ...] = ()
    outcome: str
    units: str
    categories: tuple[Any, ...] | None
    control_value: Any
    treat_value: Any
    interaction: bool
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
    _correlation: Array
    _is_two_part: bool = False
    _is_hazard: bool = False
    _outcome_spread: float | None = None
    _groups: GroupEffects | None = None
    _origin: Origin | None = None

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
    pnie, tnie, pnde, tnde = d0, d1, z0, z1

    @property
    def mediator(self) -> str:
        """The mediator's name, or all their names."""
        return ", ".join(self.mediators)

    @property
    def model_m(self) -> Any:
        """The mediator's fit, or None after pickling."""
        return self._origin and self._origin.arguments["model_m"]

    @property
    def model_y(self) -> Any:
        """The outcome's fit, or None after pickling."""
        return self._origin and self._origin.arguments["model_y"]

    @property
    def scale(self) -> str:
        """How the counterfactual means are contrasted."""
        return self._estimates.effects.scale

    @property
    def arms_agree(self) -> bool:
        """Whether the models make each effect the same in both arms."""
        return self._estimates.effects.arms_agree

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the mediators' errors, on the scale of their normal scores."""
        names = (*self.confounders, *self.mediators)
        return pd.DataFrame(self._correlation, names, names, copy=True)

    @property
    def draws(self) -> pd.DataFrame:
        """The draws, with a column under R's name for each row of `tidy()`.

        A single mediator's or part's effects carry its name, as in "d0[emo]".
        """
        draws, labels = self._estimates.draws.swapaxes(1, 2), self._estimates.effects.labels
        columns = pd.Index([name + f"[{path}]" * (path is not None) for name, _, _, path in labels])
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
        notes = [*self._notes, *self._estimates.notes]
        if self.categories is not None:
            return tuple(notes)
        if self.tau_ci[0] <= self._null <= self.tau_ci[1]:
            notes.append(
                "The proportion mediated is unstable, because the interval of the total effect "
                f"includes {'one' if self._null else 'zero'}. Report the ACME and ADE instead."
            )
        elif (self.d_avg - self._null) * (self.z_avg - self._null) < 0:
            notes.append(
                "The ACME and ADE have opposite signs, so the proportion mediated lies outside "
                "0 to 1 and is not a share of the total."
            )
        return tuple(notes)

    def tidy(self, by: str | None = None) -> pd.DataFrame:
        """Return a row for each effect and arm, and for each mediator and category if several.

        With `by="group"`, return those rows for each group of a mixed model. With `by="part"`,
        add the indirect effects through each part of a two-part mediator.
        """
        if by is None:
            return without_parts(self._table())
        if look_up("by", by, {"group": True, "part": False}):
            return without_parts(self._by_group().tidy(self.categories))
        if not self._estimates.effects.are_parts:
            raise ArgumentError('by="part" needs a single mediator, with a two-part model.')
        return self._table()

    def centered(self, function: Callable[[Array], float]) -> "MediationResult":
        """Return the result with a function of each effect's draws as its estimate."""
        estimate = np.apply_along_axis(function, 0, self._estimates.draws)
        return replace(self, _estimates=replace(self._estimates, estimate=estimate))

    def summary(self) -> Summary:
        """Return R's table, with the contrast, units, sample and method."""
        labels, categories = self._estimates.effects.labels, self.categories
        shown = [(at, k) for at in self._rows.shown() for k in range(len(categories or [None]))]
        table = self._table().iloc[[k * len(labels) + at for at, k in shown]]
        names = [
            self._rows.name(labels[at])
            + ("" if categories is None else f": Pr({self.outcome} = {categories[k]})")
            for at, k in shown
        ]
        return summarize(
            "Causal Mediation Analysis" + ", with Interventional Effects" * bool(self.confounders),
            self._method_line(),
            table.set_axis(names),
            conf_level=self.conf_level,
            n_draws=len(self._estimates.draws),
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
            Any of "indirect", "direct", "total" and, with several mediators, "complement".
        by
            "group" for the effects in each group of a mixed model, or "part" for those through
            each part of a two-part mediator.
        """
        treatment = treatment or ("average" if self.arms_agree else "both")
        kinds = [effect_type] if isinstance(effect_type, str) else effect_type
        label = f"{self._measure.capitalize()} the {self.units} ({100 * self.conf_level:g}% CI)"
        choices = EFFECT_TYPES | {"complement": "complement"}
        effects = [look_up("effect_type", kind, choices) for kind in kinds]
        if "complement" in effects and "complement" not in set(self._table()["effect"]):
            raise ArgumentError('effect_type="complement" needs several parallel mediators.')
        arms = look_up("treatment", treatment, ARMS)
        if by != "group":
            return plot_effects(self.tidy(by), effects, arms, label, self._null, ax)
        series = {
            EFFECT_NAMES[effect] + f" ({arm})" * (arm != "average"): (effect, arm)
            for effect in effects
            for arm in (["average"] if effect == "total" else arms)
        }
        return plot_groups(self.tidy(by), series, self._by_group().name, label, self._null, ax)

    def _on_scale(self, scale: str) -> "MediationResult":
        """Return the same means and draws as ratios of another kind."""
        means = self._estimates.means
        effects = replace(self._estimates.effects, scale=scale, arms_agree=False)
        assert means is not None
        estimates = Estimates.of(
            means, effects, self.conf_level, is_plug_in=self.method != "quasi-bayes"
        )
        return replace(self, _estimates=estimates, _groups=None)

    @property
    def _measure(self) -> str:
        return (
            "difference in" if self.scale == "difference" else f"{self.scale} of".replace("_", " ")
        )

    @property
    def _null(self) -> float:
        return float(self._estimates.effects.null[0])

    @property
    def _rows(self) -> Rows:
        return Rows(self._estimates.effects, self._is_two_part, self.categories is not None)

    def _table(self) -> pd.DataFrame:
        labels = self._estimates.effects.labels
        table = label_rows(self._estimates.effects, self.categories)
        table = table.assign(**{name: getattr(self._estimates, name).flatten() for name in NUMBERS})
        if self._is_two_part:
            names = [NATURAL_NAMES.get(label.name, "") for label in labels]
            table["estimand"] = names * (len(table) // len(labels))
        return table

    def _by_group(self) -> GroupEffects:
        if (groups := self._groups) is None:
            raise ArgumentError(
                'by="group" needs a mixed model and method="quasi-bayes". A bootstrap resamples '
                "whole groups, so it says nothing of the uncertainty within one."
            )
        return groups

    def _method_line(self) -> str:
        return method_line(self.method, self.boot_ci_type, is_clustered=self.n_clusters is not None)

    def _facts(self) -> dict[str, str]:
        size = f"{self.nobs}"
        size += f" in {self.n_clusters} clusters" * (self.n_clusters is not None)
        size += ", weighted" * self.weighted
        size += f" ({self.n_dropped} row{'s' * (self.n_dropped != 1)} dropped)"
        facts = {
            "Contrast": f"{self.treat} = {self.treat_value} (treated) "
            f"vs {self.control_value} (control)",
            "Mediator" + "s" * (len(self.mediators) > 1): self.mediator
            + ", interacting with the treatment" * self.interaction,
            "Confounders After Treatment": ", ".join(self.confounders),
            "Residual Correlation": correlation_line(self.correlation, is_used=self.correlated),
            "Units": f"{self._measure} the {self.units}",
            "Held Fixed": ", ".join(f"{name} = {value}" for name, value in self._covariates),
            "Groups": self._groups and f"{len(self._groups.labels)} of {self._groups.name}",
            "Target": self.target,
            "Covariance": self.covariance,
            "Sample Size Used": size,
            "Simulations": f"{self.sims}" * (self.method != "delta"),
        }
        return {name: text for name, text in facts.items() if text}
