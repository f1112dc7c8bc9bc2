"""The result of `medsens`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.arrays import Array
from pymediate.engine.effects import EFFECTS
from pymediate.errors import ArgumentError, look_up
from pymediate.results import sensitivity_plot
from pymediate.results.estimates import NUMBERS
from pymediate.results.mediation import MediationResult
from pymediate.summary import Summarized, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POSITIONS = {label.name: k for k, label in enumerate(EFFECTS)}
_LETTERS = {"indirect": "d", "direct": "z", "both": "dz"}
_SUFFIXES = {"control": ["0"], "treated": ["1"], "average": ["_avg"], "both": ["0", "1"]}
_MOST_LINES = 21


def _curves(name: str) -> tuple[Any, Any, Any, Any]:
    """Return R's fields for an effect: itself, its limits, and whether they hold no effect."""

    def field(number: str) -> property:
        return property(
            lambda self: self._numbers[:, NUMBERS.index(number), _POSITIONS[name]].copy()
        )

    holds_null = property(lambda self: self._holds_null(name))
    return field("estimate"), field("conf_low"), field("conf_high"), holds_null


def _thresholds(letter: str) -> tuple[Any, Any, Any]:
    """Return R's fields for where an effect vanishes: rho, and both products of R-squares."""

    def rho(self: "SensitivityResult") -> Any:
        arms = [self._crossings[letter + arm] for arm in "01"]
        return arms[0] if self.result.arms_agree else np.array(arms)

    return (
        property(rho),
        property(lambda self: rho(self) ** 2),
        property(lambda self: rho(self) ** 2 * self._unexplained),
    )


@dataclass(frozen=True, eq=False, repr=False)
class SensitivityResult(Summarized):
    """The effects along a grid of `rho`, the correlation of the two models' errors.

    R's fields `d0`, `d1`, `z0`, `z1`, `tau`, `nu0` and `nu1` are arrays that follow `rho`. Each
    has limits, as in `lower_d0` and `upper_d0`, and `ind_d0` says where those include no effect.
    The proportions of two linear models have none.

    Attributes
    ----------
    result
        The result of `mediate` that this follows up.
    err_cr_d, err_cr_z
        The rho at which the ACME, or the ADE, is exactly zero, and NaN if there is none. Where
        the arms can differ, an array for the control and the treated arm.
    r2star_prod, r2star_d_thresh, r2star_z_thresh
        At each rho and at those zeros, the product of the shares of the two models' residual
        variances that a confounder explains.
    r2tilde_prod, r2tilde_d_thresh, r2tilde_z_thresh
        The same for shares of the total variances.
    models
        "linear", "probit" or "logit", for the mediator and the outcome.
    """

    result: MediationResult
    _rho: Array
    _numbers: Array
    _crossings: dict[str, float]
    _: KW_ONLY
    models: tuple[str, str]
    effect_type: str
    rho_by: float
    sims: int
    r_square_m: float
    r_square_y: float
    covariance: str

    d0, lower_d0, upper_d0, ind_d0 = _curves("d0")
    d1, lower_d1, upper_d1, ind_d1 = _curves("d1")
    z0, lower_z0, upper_z0, ind_z0 = _curves("z0")
    z1, lower_z1, upper_z1, ind_z1 = _curves("z1")
    tau, lower_tau, upper_tau, ind_tau = _curves("tau")
    nu0, lower_nu0, upper_nu0 = _curves("n0")[:3]
    nu1, lower_nu1, upper_nu1 = _curves("n1")[:3]
    err_cr_d, r2star_d_thresh, r2tilde_d_thresh = _thresholds("d")
    err_cr_z, r2star_z_thresh, r2tilde_z_thresh = _thresholds("z")

    @property
    def rho(self) -> Array:
        """The grid."""
        return self._rho.copy()

    @property
    def r2star_prod(self) -> Array:
        """The product of the shares of the residual variances, at each rho."""
        return self._rho**2

    @property
    def r2tilde_prod(self) -> Array:
        """The product of the shares of the total variances, at each rho."""
        return self._rho**2 * self._unexplained

    @property
    def conf_level(self) -> float:
        """The confidence level."""
        return self.result.conf_level

    @property
    def type(self) -> str:
        """R's "ct", "bm" or "bo" for no binary model, the mediator's or the outcome's; or "bb"."""
        is_binary_m, is_binary_y = (kind != "linear" for kind in self.models)
        return [["ct", "bo"], ["bm", "bb"]][is_binary_m][is_binary_y]

    def tidy(self) -> pd.DataFrame:
        """Return a row for each effect of `effect_type`, arm and rho."""
        names = [e + arm for e in _LETTERS[self.effect_type] for arm in ("0", "1", "_avg")]
        return pd.concat(map(self._table, names), ignore_index=True)

    def summary(self) -> Summary:
        """Return R's sensitivity region, where the intervals include no effect, and the zeros."""
        result, tables, facts = self.result, [], {}
        for name in self._names(self.effect_type, None):
            words, rho = self._words(name), self._crossings[name.replace("_avg", "0")]
            table = self._table(name)[self._holds_null(name) | (self._rho == 0)]
            table = table.iloc[np.linspace(0, len(table) - 1, min(len(table), _MOST_LINES)).round()]
            tables.append(table.set_axis([f"{words} at rho = {rho:g}" for rho in table["rho"]]))
            facts[f"{words} = {result._null:g} at"] = (
                "no rho"
                if np.isnan(rho)
                else f"rho = {rho:.4f}, R2*_M R2*_Y = {rho**2:.4f}, "
                f"R2~_M R2~_Y = {rho**2 * self._unexplained:.4f}"
            )
        facts["Models"] = "{} mediator, {} outcome".format(*self.models)
        facts["R-squared"] = f"{self.r_square_m:.4f} (mediator), {self.r_square_y:.4f} (outcome)"
        facts |= result._facts() | {"Covariance": self.covariance, "Simulations": f"{self.sims}"}
        is_normal = self.type == "ct" and result.scale == "difference"
        if is_normal:
            del facts["Simulations"]
        return summarize(
            "Mediation Sensitivity Analysis",
            f"At rho = 0, and wherever the interval includes {result._null:g}",
            pd.concat(tables),
            conf_level=self.conf_level,
            n_draws=2000 if is_normal else self.sims,
            facts=facts,
            notes=self.notes,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions that the summary prints."""
        notes = list(self.result._notes)
        if self.result.method == "bootstrap":
            notes.append("The intervals come from sandwich covariances, not from resamples.")
        if len(missing := self._rho[np.isnan(self.d0)]):
            notes.append(
                f"There are no effects at {len(missing)} values of rho, the nearest to zero being "
                f"{missing[np.abs(missing).argmin()]:g}: the outcome model cannot be fitted there, "
                "or a ratio is undefined. It may help to give it every term of the mediator's."
            )
        return tuple(notes)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        sens_par: str = "rho",
        r_type: str = "residual",
        sign_prod: str = "positive",
        pr_plot: bool = False,
        effect_type: str | None = None,
        treatment: str | None = None,
        levels: Sequence[float] | None = None,
    ) -> "Axes":
        """Plot the effects against rho, or one effect's contours over a confounder's R-squares.

        Parameters
        ----------
        ax
            The axes to draw on. By default, those of a new figure.
        sens_par
            "rho" for curves with their bands, or "R2" for contours.
        r_type
            Whether the contours' axes are shares of the "residual" or the "total" variances.
        sign_prod
            "positive" if the confounder moves the mediator and the outcome the same way, or else
            "negative".
        pr_plot
            Whether to plot the proportion mediated instead.
        effect_type, treatment
            "indirect", "direct" or "both", and "control", "treated", "average" or "both". By
            default, curves show all that the summary does, and contours the first effect's
            average over the arms.
        levels
            The values at which to draw contours.
        """
        is_map = look_up("sens_par", sens_par, {"rho": False, "R2": True, "r2": True})
        is_total = look_up("r_type", r_type, {"residual": False, "total": True})
        sign = look_up("sign_prod", sign_prod, {"positive": 1, "negative": -1})
        default = "indirect" if is_map and self.effect_type == "both" else self.effect_type
        names = self._names(effect_type or default, treatment or ("average" if is_map else None))
        if pr_plot:
            names = list(dict.fromkeys("n" + name[1:] for name in names))
        result, tables = self.result, {self._words(name): self._table(name) for name in names}
        null = 0.0 if pr_plot else result._null
        units = "Share of the total" if pr_plot else f"{result._measure} the {result.units}"
        if not is_map:
            label = f"{units[0].upper()}{units[1:]} ({100 * self.conf_level:g}% CI)"
            return sensitivity_plot.plot_curves(tables, label, null, ax)
        if len(tables) > 1:
            raise ArgumentError(
                'A contour plot shows one effect in one arm, so neither can be "both". Call plot '
                "once for each, with its own ax."
            )
        limits = (1 - self.r_square_m, 1 - self.r_square_y) if is_total else (1, 1)
        return sensitivity_plot.plot_contours(
            *tables.popitem(), sign, limits, r_type, null, levels, ax
        )

    @property
    def _unexplained(self) -> float:
        return (1 - self.r_square_m) * (1 - self.r_square_y)

    def _names(self, effect_type: str, treatment: str | None) -> list[str]:
        treatment = treatment or ("average" if self.result.arms_agree else "both")
        letters = look_up("effect_type", effect_type, _LETTERS)
        return [e + arm for e in letters for arm in look_up("treatment", treatment, _SUFFIXES)]

    def _words(self, name: str) -> str:
        return self.result._rows.name(EFFECTS[_POSITIONS[name]])

    def _holds_null(self, name: str) -> Array:
        _, _, low, high, _ = self._numbers[:, :, _POSITIONS[name]].T
        return (low <= self.result._null) & (self.result._null <= high)

    def _table(self, name: str) -> pd.DataFrame:
        label = EFFECTS[_POSITIONS[name]]
        numbers = dict(zip(NUMBERS, self._numbers[:, :, _POSITIONS[name]].T, strict=True))
        products = {"r2star_prod": self.r2star_prod, "r2tilde_prod": self.r2tilde_prod}
        keys = {"effect": label.effect, "arm": label.arm, "rho": self._rho}
        return pd.DataFrame(keys | numbers | products)
