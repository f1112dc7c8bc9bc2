"""The posterior predictive distribution of the outcome, with the mediators integrated out."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymediate.analyses import options
from pymediate.arrays import Array, chunks
from pymediate.design.standardized import Predictors
from pymediate.errors import ArgumentError
from pymediate.inference.blocks import numerical_work
from pymediate.inference.gibbs import highest_density_interval

MOST_SIMULATED = 250_000_000
_BLOCK = 2**19


@dataclass(frozen=True)
class Predictive:
    """In each draw the scaled outcome, or a probit's latent one, is normal.

    Attributes
    ----------
    noise
        One standard normal value a draw. All rows share it, so that a row's interval does not
        depend on the other rows or on the call.
    """

    predictors: Predictors
    coefficients: Array
    spread: Array
    noise: Array
    is_binary: bool

    def table(
        self, data: Any, cutoff: Any, level: float, n_jobs: Any, progress: Any
    ) -> pd.DataFrame:
        """Describe the distribution at each row."""
        if cutoff is not None and self.is_binary:
            raise ArgumentError("A binary outcome's estimate is its chance. Leave cutoff out.")
        if cutoff is not None and not (isinstance(cutoff, Real) and np.isfinite(float(cutoff))):
            raise ArgumentError(f"cutoff must be one finite number; got {cutoff!r}.")
        runner = options.read_runner(n_jobs, progress)
        rows, index = self.predictors.rows(data)
        blocks = chunks(len(rows), _BLOCK // len(self.spread))
        task = partial(self._describe, rows, cutoff, level)
        with numerical_work():
            parts = runner.map(task, blocks, 30 * len(self.spread), "Predicting")
        return pd.concat(parts).set_axis(index)

    def simulate(self, data: Any, rng: Any) -> pd.DataFrame:
        """Draw one outcome for each posterior draw and each row."""
        rows, index = self.predictors.rows(data)
        if len(rows) > (most := MOST_SIMULATED // len(self.spread)):
            raise ArgumentError(
                f"new_data has {len(rows):,} rows, and the draws of up to {most:,} fit in memory. "
                "Pass fewer at a time, or use predict."
            )
        means, spread = self._moments(rows)
        means += spread * options.read_rng(rng).standard_normal(means.shape)
        return pd.DataFrame((means.T > 0).astype(int) if self.is_binary else means.T, columns=index)

    def _moments(self, rows: Array) -> tuple[Array, Array]:
        """Return the means as [row, draw] and the SDs, in the outcome's units."""
        means, scaling = rows @ self.coefficients.T, self.predictors.scaling
        if self.is_binary:
            return means, self.spread
        return scaling.centres[-1] + scaling.scales[-1] * means, scaling.scales[-1] * self.spread

    def _describe(self, rows: Array, cutoff: Any, level: float, block: slice) -> pd.DataFrame:
        means, spread = self._moments(rows[block])
        if self.is_binary:
            values = special.ndtr(means / spread)
            estimate, variance = values.mean(axis=1), values.var(axis=1)
        else:
            values = means + spread * self.noise
            estimate, variance = means.mean(axis=1), means.var(axis=1) + np.mean(spread**2)
        low, high = highest_density_interval(values, level)
        table = pd.DataFrame(
            {"estimate": estimate, "std_error": variance**0.5, "conf_low": low, "conf_high": high}
        )
        if cutoff is not None:
            table["prob_above"] = special.ndtr((means - float(cutoff)) / spread).mean(axis=1)
        return table
