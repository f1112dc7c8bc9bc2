"""The result of `mediate`."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import EFFECTS, JOINT, Effects, Label
from pymediate.errors import ArgumentError, suggestion
from pymediate.results.estimates import NUMBERS, Estimates, label_rows, without_parts
from pymediate.results.groups import GroupEffects, plot_groups
from pymediate.results.names import EFFECT_NAMES
from pymediate.results.origin import Origin
from pymediate.results.plot import plot_effects
from pymediate.results.summary import Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")

_FOUR_ROWS = ["d_avg", "z_avg", "tau", "n_avg"]
_TEN_ROWS = ["d0", "d1", "z0", "z1", "tau", "n0", "n1", "d_avg", "z_avg", "n_avg"]
_MOST_PAIRS = 3
_NATURAL_NAMES = {"d0": "PNIE", "d1": "TNIE", "z0": "PNDE", "z1": "TNDE", "tau": "TE"}
_PLOTTED_ARMS = {
    "both": ["treated", "control"],
    **{arm: [arm] for arm in ("control", "treated", "average")},
}
_PLOTTED_EFFECTS = {
    "indirect": "acme",
    "direct": "ade",
    "total": "total",
    "complement": "complement",
}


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
class MediationResult:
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
        if _look_up("by", by, {"group": True, "part": False}):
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
        shown = [(at, k) for at in self._shown() for k in range(len(categories or [None]))]
        table = self._table().iloc[[k * len(labels) + at for at, k in shown]]
        names = [
            self._row_name(labels[at])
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
        effects = [_look_up("effect_type", kind, _PLOTTED_EFFECTS) for kind in kinds]
        arms, label = _look_up("treatment", treatment, _PLOTTED_ARMS), textwrap.fill(label, 64)
        if by != "group":
            return plot_effects(self.tidy(by), effects, arms, label, self._null, ax)
        series = {
            EFFECT_NAMES[effect] + f" ({arm})" * (arm != "average"): (effect, arm)
            for effect in effects
            for arm in (["average"] if effect == "total" else arms)
        }
        return plot_groups(self.tidy(by), series, self._by_group().name, label, self._null, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def _on_scale(self, scale: str) -> "MediationResult":
        """Return the same means and draws as ratios of another kind."""
        means, effects = (
            self._estimates.means,
            replace(self._estimates.effects, scale=scale, arms_agree=False),
        )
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
    def _is_short(self) -> bool:
        return self.arms_agree and not self._is_two_part

    def _shown(self) -> list[int]:
        """Return the effects of the summary: R's rows, then each mediator's."""
        labels = self._estimates.effects.labels
        names = _FOUR_ROWS if self._is_short else _TEN_ROWS
        names = names if self.categories is None else names[:5]
        names = [*names, *(name.replace("d", "eta") for name in names if name.startswith("d"))]
        positions = {(label.path, label.name): at for at, label in enumerate(labels)}
        wanted = ((path, name) for path in (None, *self._estimates.effects.paths) for name in names)
        shown = [positions[key] for key in wanted if key in positions]
        is_split = self._estimates.effects.are_parts
        return [
            at for at in shown if not (is_split and labels[at].path and labels[at].name[0] == "n")
        ]

    def _row_name(self, label: Label) -> str:
        name, natural = EFFECT_NAMES[label.effect], ""
        if self._is_two_part and label.path is None and label.name in _NATURAL_NAMES:
            natural = f" [{_NATURAL_NAMES[label.name]}]"
        if self._estimates.effects.are_parts and label.path is not None:
            name += ", crossing zero" if label.path == "zero" else ", the amount"
        paths = self._estimates.effects.paths
        if len(self.mediators) > 1 and paths and label.effect not in ("ade", "total"):
            name += f", {JOINT if label.path is None else label.path}"
        if self._estimates.effects.kind == "chain" and label.path in paths[1:]:
            name += f" but not {' or '.join(paths[: paths.index(label.path)])}"
        return (
            name
            + ("" if self._is_short or label.effect == "total" else f" ({label.arm})")
            + natural
        )

    def _correlation_line(self) -> str:
        names, matrix = self.correlation.index, np.nan_to_num(self._correlation)
        pairs = [
            (matrix[j, k], f"{names[j]} and {names[k]}")
            for j, k in zip(*np.nonzero(np.triu(matrix, 1)), strict=True)
        ]
        pairs.sort(key=lambda pair: -abs(pair[0]))
        line = "; ".join(f"{value:.3f} for {names}" for value, names in pairs[:_MOST_PAIRS])
        line += " (the rest are in .correlation)" * (len(pairs) > _MOST_PAIRS)
        return line + ", but taken as zero" * (bool(pairs) and not self.correlated)

    def _table(self) -> pd.DataFrame:
        table, labels = (
            label_rows(self._estimates.effects, self.categories),
            self._estimates.effects.labels,
        )
        table = table.assign(**{name: getattr(self._estimates, name).flatten() for name in NUMBERS})
        if self._is_two_part:
            names = [_NATURAL_NAMES.get(label.name, "") for label in labels]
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
        if self.method == "delta":
            return "Delta Method Confidence Intervals"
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
            "Mediator" + "s" * (len(self.mediators) > 1): self.mediator
            + ", interacting with the treatment" * self.interaction,
            "Confounders After Treatment": ", ".join(self.confounders),
            "Residual Correlation": self._correlation_line(),
            "Units": f"{self._measure} the {self.units}",
            "Held Fixed": ", ".join(f"{name} = {value}" for name, value in self._covariates),
            "Groups": self._groups and f"{len(self._groups.labels)} of {self._groups.name}",
            "Target": self.target,
            "Covariance": self.covariance,
            "Sample Size Used": size,
            "Simulations": f"{self.sims}" * (self.method != "delta"),
        }
        return {name: text for name, text in facts.items() if text}


def _look_up(argument: str, value: str, choices: dict[str, T]) -> T:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{argument}={value!r} is not supported. {suggestion(value, choices)}")
    return choices[value]
