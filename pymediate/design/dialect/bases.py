"""R's functions that learn from the data, and then treat any other rows alike."""

from typing import Any

import numpy as np
import pandas as pd
from patsy import Poly
from scipy.interpolate import BSpline

from pymediate.arrays import Array
from pymediate.design.dialect.comparisons import spelling
from pymediate.design.frame import as_array
from pymediate.design.levels import level_codes, observed_levels

MOST_DEGREES = 1000


def numbers(values: Any) -> Array:
    """Return floats, with NaN where a value is missing."""
    if isinstance(values, pd.Series):
        return values.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(values, dtype=float)


def polynomial_contrasts(size: int) -> Array:
    """Return R's `contr.poly`."""
    return Poly().code_without_intercept(list(range(size))).matrix


def categorical(values: Any, levels: list[Any], *, is_ordered: bool = False) -> "pd.Series[Any]":
    """Return a categorical column, which is missing where the value is not among the levels."""
    kind = pd.CategoricalDtype(pd.Index(levels, dtype=object), is_ordered)
    coded = pd.Categorical.from_codes(level_codes(as_array(values), levels), dtype=kind)
    return pd.Series(coded, index=values.index if isinstance(values, pd.Series) else None)


class Learned:
    """patsy's protocol for a stateful transform, for data that comes in one piece."""

    is_learned = False

    @classmethod
    def __patsy_stateful_transform__(cls) -> "Learned":
        return cls()

    def memorize_chunk(self, x: Any, *arguments: Any, **keywords: Any) -> None:
        if not self.is_learned:
            self.learn(x, *arguments, **keywords)

    def memorize_finish(self) -> None:
        self.is_learned = True

    def transform(self, x: Any, *_: Any, **__: Any) -> Any:
        return self.apply(x)

    learn: Any
    apply: Any


def _present(x: Any) -> Array:
    values = numbers(x).ravel()
    return values[~np.isnan(values)]


def _shaped(columns: Array, x: Any) -> Any:
    """Keep the index, by which patsy labels the rows."""
    return pd.DataFrame(columns, x.index) if isinstance(x, pd.Series) else columns


class Statistic(Learned):
    """One number, which keeps its fitted value."""

    of: Any

    def learn(self, x: Any, *, na_rm: bool = True) -> None:
        self.value = float(type(self).of(_present(x)))

    def apply(self, x: Any) -> float:
        return self.value


class Mean(Statistic):
    of = np.mean


class Median(Statistic):
    of = np.median


class Least(Statistic):
    of = np.min


class Greatest(Statistic):
    of = np.max


class Deviation(Statistic):
    @staticmethod
    def of(values: Array) -> Any:
        return values.std(ddof=1)


class Scale(Learned):
    """`scale`, whose divisor is n - 1."""

    def learn(self, x: Any, center: Any = True, scale: Any = True) -> None:
        values = _present(x)
        self.center = values.mean() if center is True else float(center)
        spread = np.sqrt(np.square(values - self.center).sum() / (len(values) - 1))
        self.spread = spread if scale is True else 1.0 if scale is False else float(scale)

    def apply(self, x: Any) -> Any:
        scaled = (numbers(x).ravel() - self.center) / self.spread
        return pd.Series(scaled, x.index) if isinstance(x, pd.Series) else scaled


class Polynomials(Learned):
    """`poly`: orthonormal over the data, by the three-term recurrence."""

    def learn(self, x: Any, degree: int = 1, raw: bool = False) -> None:
        values = _present(x)
        most = MOST_DEGREES if raw else min(len(np.unique(values)) - 1, MOST_DEGREES)
        if np.ndim(degree) or degree % 1 or not 1 <= degree <= most:
            raise ValueError(f"poly() takes one column, and here a degree from 1 to {most}")
        self.degree, self.is_raw, self.size = int(degree), raw, len(values)
        self.steps: list[tuple[float, float]] = []
        before, last, norm = 0 * values, np.full(len(values), len(values) ** -0.5), 0.0
        for _ in range(0 if raw else self.degree):
            center = float(values @ last**2)
            following = (values - center) * last - norm * before
            norm = float(np.linalg.norm(following))
            before, last = last, following / norm
            self.steps.append((center, norm))

    def apply(self, x: Any) -> Any:
        values = numbers(x).ravel()
        if self.is_raw:
            return _shaped(values[:, None] ** np.arange(1, self.degree + 1), x)
        columns, earlier = [0 * values, np.full(len(values), self.size**-0.5)], 0.0
        for center, norm in self.steps:
            columns.append(((values - center) * columns[-1] - earlier * columns[-2]) / norm)
            earlier = norm
        return _shaped(np.column_stack(columns[2:]), x)


class Splines(Learned):
    """`bs`, which also takes the keywords of patsy's own."""

    def learn(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        intercept: bool = False,
        Boundary_knots: Any = None,
        *,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        self.first = 0 if intercept or include_intercept else 1
        ends = [lower_bound, upper_bound] if Boundary_knots is None else Boundary_knots
        self._place(x, None if df is None else df - degree - 1 + self.first, knots, degree, ends)

    def apply(self, x: Any) -> Any:
        return _shaped(self.spline(numbers(x).ravel())[:, self.first :], x)

    def _place(self, x: Any, count: int | None, knots: Any, degree: int, ends: Any) -> None:
        values = _present(x)
        if degree + ((count or 0) if knots is None else np.size(knots)) > MOST_DEGREES:
            raise ValueError(f"a spline takes up to {MOST_DEGREES} degrees of freedom")
        low = values.min() if ends[0] is None else ends[0]
        high = values.max() if ends[1] is None else ends[1]
        if knots is None:
            if (count or 0) < 0:
                raise ValueError("df is too small for this spline")
            inside = values[(values >= low) & (values <= high)]
            knots = np.quantile(inside, np.linspace(0, 1, int(count or 0) + 2)[1:-1])
            # As in R, a quantile that falls on an end moves an eighth of the way inward.
            for end in (low, high):
                if (knots == end).any() and (knots != end).any():
                    nearest = knots[np.where(knots == end, np.inf, np.abs(knots - end)).argmin()]
                    knots[knots == end] += (nearest - end) / 8
        self.ends = np.array([low, high], dtype=float)
        every = np.sort(np.append(self.ends.repeat(degree + 1), knots))
        self.spline = BSpline(every, np.eye(len(every) - degree - 1), degree)


class NaturalSplines(Splines):
    """`ns`: cubic splines that are straight beyond the boundary knots."""

    def learn(  # type: ignore[override]
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        Boundary_knots: Any = (None, None),
    ) -> None:
        self.first = 0 if intercept else 1
        self._place(x, None if df is None else df - 2 + self.first, knots, 3, Boundary_knots)
        curvature = self.spline(self.ends, 2)[:, self.first :]
        self.unbent = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]

    def apply(self, x: Any) -> Any:
        values = numbers(x).ravel()
        held = values.clip(*self.ends)
        columns = self.spline(held) + (values - held)[:, None] * self.spline(held, 1)
        return _shaped(columns[:, self.first :] @ self.unbent, x)


class Levels(Learned):
    """`factor`."""

    is_ordered = False

    def learn(self, x: Any, levels: Any = None, labels: Any = None, ordered: Any = None) -> None:
        column = as_array(x)
        self.levels = observed_levels(column) if levels is None else list(levels)
        if levels is not None:
            # R matches by text, so that "1" names the number 1.
            spelt = {spelling(level): level for level in observed_levels(column)}
            self.levels = [spelt.get(spelling(level), level) for level in self.levels]
        self.labels = self.levels if labels is None else list(labels)
        self.is_ordered |= bool(getattr(column, "ordered", False))
        self.is_ordered = self.is_ordered if ordered is None else bool(ordered)

    def apply(self, x: Any) -> "pd.Series[Any]":
        coded = categorical(x, self.levels, is_ordered=self.is_ordered)
        return coded.cat.rename_categories(self.labels)


class KeptLevels(Levels):
    """`as.factor`, which leaves a factor its unused levels."""

    def learn(self, x: Any) -> None:  # type: ignore[override]
        column = as_array(x)
        super().learn(x, column.categories if isinstance(column, pd.Categorical) else None)


class OrderedLevels(Levels):
    """`ordered`."""

    is_ordered = True


class Releveled(Levels):
    """`relevel`, whose `ref` is a level, or as a number its position from 1."""

    def learn(self, x: Any, ref: Any) -> None:  # type: ignore[override]
        column = as_array(x)
        is_factor = isinstance(column, pd.Categorical)
        levels = column.categories.tolist() if is_factor else observed_levels(column)
        spellings = list(map(spelling, levels))
        if isinstance(ref, str) and ref in spellings:
            first = spellings.index(ref)
        elif not isinstance(ref, str) and 1 <= ref <= len(levels):
            first = int(ref) - 1
        else:
            raise ValueError(f"ref={ref!r} is neither one of {spellings} nor a position among them")
        self.levels = self.labels = [levels.pop(first), *levels]
