"""A result beside R's numbers, within Monte Carlo error. It needs no R."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pymediate.arrays import Array
from pymediate.engine.effects import EFFECTS
from pymediate.results.mediation import MediationResult
from pymediate.summary import Cells, Summarized, Summary, lay_out, number_cells

# The other effects are functions of these.
COMPARED = ("d0", "d1", "z0", "z1", "tau")
# One false alarm in a hundred runs of some 5,000 comparisons.
_TAIL = 0.01 / 5000 / 2
Z = float(stats.norm.isf(_TAIL))
# In standard errors: the gap between two optimizers, where neither estimate is simulated.
_CONVERGED = 2e-3
_NAMES = {"acme": "ACME", "ade": "ADE", "total": "Total Effect"}
_HEADINGS = {"estimate": "Estimates", "std_error": "Standard errors"}


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Summarized):
    """The effects of a result beside those of R's `mediate`. It prints as its summary.

    Attributes
    ----------
    notes
        The known differences from R that apply to these models.
    """

    # pymediate's numbers, R's and the tolerances, each by statistic, effect and category.
    _numbers: Array
    _categories: tuple[Any, ...] | None
    _facts: tuple[tuple[str, str], ...]
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for the estimate and the standard error of each effect.

        The columns are `effect`, `arm`, `category` for an ordered outcome, `statistic`,
        `pymediate`, `r`, `difference`, `tolerance` and `ok`. The tolerance is infinite for a
        standard error that is below R's, where R's own simulation noise widens that.
        """
        effects = [label for label in EFFECTS if label.name in COMPARED]
        labels = [
            (label.effect, label.arm, category, statistic)
            for statistic, label, category in product(_HEADINGS, effects, self._categories or [0])
        ]
        table = pd.DataFrame(labels, columns=["effect", "arm", "category", "statistic"])
        ours, theirs, tolerance = self._numbers.copy()
        return table.drop(columns=[] if self._categories else ["category"]).assign(
            pymediate=ours, r=theirs, difference=ours - theirs, tolerance=tolerance, ok=self._agrees
        )

    @property
    def _agrees(self) -> Array:
        ours, theirs, tolerance = self._numbers
        return np.abs(ours - theirs) < tolerance

    @property
    def ok(self) -> bool:
        """Whether every difference is within its tolerance. An explained one still fails."""
        return bool(self._agrees.all())

    def assert_ok(self) -> None:
        """Raise an AssertionError that shows the summary, unless `ok`."""
        if not self.ok:
            raise AssertionError(f"pymediate and R differ.\n\n{self.summary()}")

    def tidy(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table

    def summary(self) -> Summary:
        """Return the two sets of numbers, the verdict, and the notes."""
        by_statistic = self.table.groupby("statistic", sort=False)
        tables = {_HEADINGS[str(name)]: _cells(rows) for name, rows in by_statistic}
        n_off = int((~self._agrees).sum())
        verdict = f"{n_off} of {len(self._agrees)} numbers differ by more than"
        facts = {"Verdict": f"{verdict if n_off else 'all agree within'} Monte Carlo error"}
        return lay_out("Cross-check with R", tables, facts | dict(self._facts), self.notes)


def _cells(rows: pd.DataFrame) -> Cells:
    labels = [
        _NAMES[row["effect"]]
        + f" ({row['arm']})" * (row["effect"] != "total")
        + (f": {row['category']}" if "category" in row else "")
        for row in rows.to_dict("records")
    ]
    numbers = rows[["pymediate", "r", "difference", "tolerance"]].set_axis(labels)
    cells = number_cells(numbers.set_axis(["pymediate", "R", "Difference", "Tolerance"], axis=1))
    verdicts = ["Agree", *np.where(rows["ok"], "yes", "NO").tolist()]
    return [[*row[:-1], verdict, ""] for row, verdict in zip(cells, verdicts, strict=True)]


def compare(
    result: MediationResult,
    answer: Mapping[str, Any],
    sims: int,
    *,
    noisy: Collection[str] = (),
    spread_of: MediationResult | None = None,
    repeats: Array | None = None,
    facts: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> CrossCheck:
    """Compare a result with R's.

    Parameters
    ----------
    answer, sims
        What `summarize_effects` gave in R, and the number of draws behind it.
    noisy
        The effects whose draws R widens by simulating the mediator.
    spread_of
        The result whose standard errors are compared, if it is another one.
    repeats
        R's bootstrap estimates from several calls, as [call, effect, category]. Without them the
        noise of its one estimate has to be bounded from its draws, which is much looser.
    """
    spread_of = spread_of or result
    ours = np.array([getattr(result, name.replace("tau", "tau_coef")) for name in COMPARED])
    ours = ours.reshape(len(COMPARED), -1)
    own_sd, our_sd = (_spread(source).reshape(ours.shape) for source in (result, spread_of))
    numbers = np.array([answer[name] for name in COMPARED]).reshape(len(COMPARED), 3, -1)
    theirs, their_sd, kurtosis = numbers.swapaxes(0, 1)
    if repeats is not None:
        theirs, error = repeats.mean(axis=0), stats.sem(repeats)
        tolerance = stats.t.isf(_TAIL, len(repeats) - 1) * error + _CONVERGED * our_sd
    elif result.method == "bootstrap":
        # R's estimate has the noise of one simulated mediator, which its draws have too.
        tolerance = Z * np.sqrt(
            np.maximum(their_sd**2 * (1 + Z * np.sqrt(2 / sims)) - our_sd**2, 0)
        )
    else:
        tolerance = Z * np.sqrt(their_sd**2 / sims + own_sd**2 / result.sims)
    # A standard deviation's error is relative, and grows with the weight of the tails.
    log_error = np.sqrt((np.maximum(kurtosis, 3) - 1) / 4 * (1 / sims + 1 / spread_of.sims))
    is_below = our_sd < their_sd
    leeway = their_sd * np.abs(np.expm1(np.where(is_below, -Z, Z) * log_error))
    leeway[is_below & np.isin(COMPARED, list(noisy))[:, None]] = np.inf
    sides = np.array([[ours, our_sd], [theirs, their_sd], [tolerance, leeway]]).reshape(3, -1)
    counts = {"Simulations": f"{result.sims} in pymediate, {sims} in R"}
    return CrossCheck(
        sides, result.categories, (*counts.items(), *(facts or {}).items()), tuple(notes)
    )


def _spread(result: MediationResult) -> Array:
    return np.array([getattr(result, f"{name}_sims").std(axis=0, ddof=1) for name in COMPARED])
