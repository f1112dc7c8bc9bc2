"""`mediate_mmm` as a scikit-learn regressor. Importing this module imports scikit-learn."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pymediate.analyses import options
from pymediate.analyses.mmm.call import mediate_mmm
from pymediate.arrays import Array
from pymediate.design.columns import as_names
from pymediate.errors import ArgumentError, suggestion


class MMMRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predict outcomes through mediators, in pipelines, searches and cross-validation.

    Parameters
    ----------
    mediators, adjust
        Columns of `X`, by name or position. All its other columns are exposures.
    observed_mediators
        Whether `predict` reads the mediators' columns. By default it ignores their values.
    random_state
        The seed of the folds. The other parameters are those of `mediate_mmm`.

    Attributes
    ----------
    result_
        What `mediate_mmm` returns. Columns without names are called x0, x1, ... and y0, y1, ...
    """

    def __init__(
        self,
        mediators: Any,
        *,
        adjust: Any = None,
        observed_mediators: bool = False,
        penalty: str = "elementwise",
        strength: float | Sequence[float | None] | None = None,
        l1_ratio: float = 0.9,
        folds: int = 5,
        standardize: bool = True,
        penalize_adjust: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.mediators = mediators
        self.adjust = adjust
        self.observed_mediators = observed_mediators
        self.penalty = penalty
        self.strength = strength
        self.l1_ratio = l1_ratio
        self.folds = folds
        self.standardize = standardize
        self.penalize_adjust = penalize_adjust
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit both stages. `groups` labels dependent rows."""
        given = as_names(getattr(y, "columns", getattr(y, "name", None)))
        limits = {"ensure_min_samples": 2, "ensure_min_features": 2}
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **limits)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        outcomes = given or [f"y{k}" for k in range(y.shape[1])]
        mediators, adjust = self._columns("mediators"), self._columns("adjust")
        others = {*mediators, *adjust}
        settings = self.get_params()
        del settings["observed_mediators"], settings["random_state"]
        self.result_ = mediate_mmm(
            pd.DataFrame(np.hstack([X, y]), columns=self._names() + outcomes),
            exposures=[name for name in self._names() if name not in others],
            outcomes=outcomes,
            groups=None if groups is None else np.asarray(groups),
            rng=self._seed(),
            **settings | {"mediators": mediators, "adjust": adjust},
        )
        return self

    def predict(self, X: Any) -> Array:
        """Predict the outcomes. `X` has the columns that it had in `fit`."""
        check_is_fitted(self)
        observed = options.flag("observed_mediators", self.observed_mediators)
        table = pd.DataFrame(validate_data(self, X, reset=False), columns=self._names())
        predicted = self.result_.predict(table, observed_mediators=observed).to_numpy(copy=True)
        return predicted[:, 0] if self._is_flat else predicted

    def _seed(self) -> Any:
        state = self.random_state
        return state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state

    def _names(self) -> list[str]:
        numbered = [f"x{k}" for k in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _columns(self, role: str) -> list[str]:
        names, found = self._names(), []
        known = set(names)
        for column in as_names(getattr(self, role)):
            is_position = isinstance(column, Integral) and not isinstance(column, bool)
            if is_position and -len(names) <= column < len(names):
                column = names[column]
            if not (isinstance(column, str) and column in known):
                raise ArgumentError(
                    f"{role} takes names or positions of the {len(names):,} columns of X; got "
                    f"{column!r}. {suggestion(column, names)}"
                )
            found.append(column)
        return found
