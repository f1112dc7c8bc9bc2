"""Solve many quantile regressions on one design at once.

The method is the primal-dual interior point of Portnoy and Koenker (1997), with their idea of
setting aside the rows that lie too far from the fit to change sides.
"""

import numpy as np

from pymediate.arrays import Array, chunks

# The duality gap at which to stop, in typical residuals. One standard error costs about 1.
EXACT, CLOSE, ROUGH = 1e-9, 1e-5, 1e-2
_MOST_STEPS, _MOST_STEPS_IN_BAND = 200, 25
_TO_BOUNDARY = 0.9995
_RIDGE = 1e-13
# In standard errors of a row's fitted value.
_BAND = 3.5
# Rows in a band for each column besides, which is all that an extreme level has.
_SPARE = 12
_BLOCK_VALUES, _MOST_STORED_PRODUCTS = 2**14, 2**22


class Program:
    """Minimizes the check loss of `residuals - rows @ step`, for several weightings of the rows.

    `rows` should be near orthonormal, and a typical residual near one.
    """

    def __init__(self, rows: Array, residuals: Array) -> None:
        self._rows, self._residuals = rows, residuals
        self._pairs = np.triu_indices(rows.shape[1])

    def solve(self, weights: Array, levels: Array, gap: float) -> Array:
        """Return steps[fit, column] for weights[fit, row] and levels[fit]. A failure is NaN."""
        target = (1 - levels[:, None]) * (weights @ self._rows)
        return self._in_blocks(slice(None), weights, target, 1 - levels, levels, gap, _MOST_STEPS)

    def solve_nearby(self, weights: Array, levels: Array, gap: float) -> Array:
        """As `solve`, but quicker if the levels are close and the steps like sampling error."""
        rows, residuals, level = self._rows, self._residuals, levels.mean()
        n_rows, width = rows.shape
        size = int(2 * _BAND * np.sqrt(level * (1 - level) * width * n_rows)) + _SPARE * width
        size += int(2 * np.ptp(levels) * n_rows)
        if size > 0.8 * n_rows:
            return self.solve(weights, levels, gap)
        distance = np.abs(residuals) / np.linalg.norm(rows, axis=1)
        band = np.argpartition(distance, size)[:size]
        side = np.where(residuals > 0, 1.0, -1.0)
        side[band] = 0
        target = (1 - levels[:, None]) * (weights @ rows) - weights @ (rows * (side > 0)[:, None])
        start = np.clip(((1 - levels) * n_rows - (side > 0).sum()) / size, 0.02, 0.98)
        steps = self._in_blocks(band, weights, target, start, levels, gap, _MOST_STEPS_IN_BAND)
        has_crossed = ~((residuals - steps @ rows.T) * side * weights >= 0).all(axis=1)
        if has_crossed.any():
            steps[has_crossed] = self.solve(weights[has_crossed], levels[has_crossed], gap)
        return steps

    def _in_blocks(
        self,
        band: Array | slice,
        weights: Array,
        target: Array,
        start: Array,
        levels: Array,
        gap: float,
        most_steps: int,
    ) -> Array:
        rows, (first, second) = self._rows[band], self._pairs
        is_small = len(rows) * len(first) <= _MOST_STORED_PRODUCTS and len(weights) > 4
        products = rows[:, first] * rows[:, second] if is_small else None
        gaps = gap * 4 * levels * (1 - levels)
        return np.vstack(
            [
                self._iterate(
                    rows,
                    products,
                    self._residuals[band],
                    np.ascontiguousarray(weights[at][:, band], dtype=float),
                    target[at],
                    start[at],
                    gaps[at],
                    most_steps,
                )
                for at in chunks(len(weights), _BLOCK_VALUES // len(rows))
            ]
        )

    def _normal_matrices(self, rows: Array, products: Array | None, weights: Array) -> Array:
        width, (first, second) = rows.shape[1], self._pairs
        if products is None:
            matrices = np.array([(rows.T * row) @ rows for row in weights])
        else:
            matrices = np.empty((len(weights), width, width))
            matrices[:, first, second] = matrices[:, second, first] = weights @ products
        diagonal = matrices.reshape(len(weights), -1)[:, :: width + 1]
        diagonal += _RIDGE * diagonal.max(axis=1, keepdims=True) + 1e-300
        return matrices

    def _iterate(
        self,
        rows: Array,
        products: Array | None,
        residuals: Array,
        weights: Array,
        target: Array,
        start: Array,
        gaps: Array,
        most_steps: int,
    ) -> Array:
        """Take Mehrotra's predictor-corrector steps.

        A weighted residual is `plus - minus`. The dual `above` tends to 1 for a row above the fit
        and to 0 for one below it, while `(weights * above) @ rows` has to reach `target`.
        """
        above = np.repeat(start[:, None], len(rows), axis=1)
        below, signed = 1 - above, weights * residuals
        margin = np.median(np.abs(residuals)) + 1e-2
        plus, minus = np.maximum(signed, 0) + margin, np.maximum(-signed, 0) + margin
        steps, solved = np.zeros(target.shape), np.full(target.shape, np.nan)
        active = np.arange(len(weights))
        for _ in range(most_steps):
            gap, shortfall = (
                _dot(above, minus) + _dot(below, plus),
                (weights * above) @ rows - target,
            )
            is_done = (gap[:, 0] < gaps) & (np.abs(shortfall).max(axis=1) < 1e-6)
            solved[active[is_done]] = steps[is_done]
            going = ~is_done & np.isfinite(gap[:, 0])
            if not going.any():
                break
            if not going.all():
                above, below, plus, minus = above[going], below[going], plus[going], minus[going]
                weights, target, gaps, gap = weights[going], target[going], gaps[going], gap[going]
                active, steps, shortfall = active[going], steps[going], shortfall[going]
            over_above, over_below = 1 / above, 1 / below
            ease = 1 / (minus * over_above + plus * over_below)
            weighted_ease = weights * ease
            matrices = self._normal_matrices(rows, products, weights * weighted_ease)

            pull = plus - minus
            move = _solve(matrices, (weighted_ease * pull) @ rows + shortfall)
            shift = ease * pull - weighted_ease * (move @ rows.T)
            up, down = shift * over_above, shift * over_below
            d_minus, d_plus = minus * (-1 - up), plus * (down - 1)
            dual = _reach(np.maximum(-_least(up), _most(down)))
            primal = _reach(1 + np.maximum(_most(up), -_least(down)))
            left = (
                (1 - primal) * gap
                + (primal - dual) * _dot(shift, pull)
                + primal * dual * _dot(shift, d_minus - d_plus)
            )
            center = (left / gap) ** 3 * gap / (2 * len(rows))

            d_minus = (center - shift * d_minus) * over_above - minus
            d_plus = (center + shift * d_plus) * over_below - plus
            pull = d_minus - d_plus
            move = _solve(matrices, (weighted_ease * pull) @ rows + shortfall)
            shift = ease * pull - weighted_ease * (move @ rows.T)
            up, down = shift * over_above, shift * over_below
            d_minus -= minus * up
            d_plus += plus * down
            dual = _reach(np.maximum(-_least(up), _most(down)))
            primal = _reach(-np.minimum(_least(d_minus / minus), _least(d_plus / plus)))
            shift *= dual
            above += shift
            below -= shift
            minus += primal * d_minus
            plus += primal * d_plus
            steps += primal * move
        return solved


def _solve(matrices: Array, sides: Array) -> Array:
    return np.linalg.solve(matrices, sides[..., None])[..., 0]


def _reach(fastest_fall: Array) -> Array:
    """Return how much of a step keeps positive a value that it cuts by this share."""
    return _TO_BOUNDARY / np.maximum(fastest_fall, _TO_BOUNDARY)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("di,di->d", first, second)[:, None]


def _least(values: Array) -> Array:
    return values.min(axis=1, keepdims=True)


def _most(values: Array) -> Array:
    return values.max(axis=1, keepdims=True)
