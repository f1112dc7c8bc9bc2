"""`mediate_mmm` as a scikit-learn regressor. Importing this module imports scikit-learn."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from pymediate.analyses import options
from pymediate.analyses.mmm.call import mediate_mmm
from pymediate.arrays import Array
from pymediate.design.columns import as_frame, as_names, read_table
from pymediate.errors import ArgumentError, suggestion


class MMMRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predict outcomes through mediators, in pipelines, searches and cross-validation.

    Parameters
    ----------
    mediators, adjust
        Columns of `X`, by name or, as integers, by position. All its others are exposures.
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
        table = self._table(X, reset=True, ensure_min_samples=2, ensure_min_features=2)
        given = list(getattr(y, "columns", [getattr(y, "name", None)]))
        _, y = check_X_y(np.zeros((len(table), 1)), y, multi_output=True, y_numeric=True)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        outcomes = [f"y{k}" for k in range(y.shape[1])] if None in given else given
        mediators, adjust = self._columns("mediators"), self._columns("adjust")
        others = {*mediators, *adjust}
        settings = self.get_params()
        del settings["observed_mediators"], settings["random_state"]
        self.result_ = mediate_mmm(
            pd.concat([table, pd.DataFrame(y, columns=outcomes)], axis=1),
            exposures=[name for name in self._names() if name not in others],
            outcomes=outcomes,
            groups=None if groups is None else np.asarray(groups),
            rng=self._seed(),
            **settings | {"mediators": mediators, "adjust": adjust},
        )
        return self

    def predict(self, X: Any) -> Array:
        """Predict the outcomes. Mediators that are not read can be NaN, or absent from a frame."""
        check_is_fitted(self)
        observed = options.flag("observed_mediators", self.observed_mediators)
        is_by_name = hasattr(self, "feature_names_in_") and _is_named(X)
        table = X if is_by_name else self._table(X, reset=False)
        predicted = self.result_.predict(table, observed_mediators=observed).to_numpy(copy=True)
        return predicted[:, 0] if self._is_flat else predicted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, **checks: Any) -> pd.DataFrame:
        """Name the columns. A frame keeps its types, so that categories do not become numbers."""
        is_frame = isinstance(X, pd.DataFrame) or _is_named(X)
        X = validate_data(self, X, skip_check_array=is_frame, ensure_all_finite=False, **checks)
        if not is_frame:
            return pd.DataFrame(X, columns=self._names())
        return read_table(as_frame(X), {"X": list(X.columns)}).set_axis(self._names(), axis=1)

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


def _is_named(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
