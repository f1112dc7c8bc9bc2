"""scikit-learn's coordinate descent, run on the few predictors that can be nonzero.

Each response minimises |y - Xw|² / 2n + strength (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2).
By row, the L1 term sums the Euclidean norms of the predictors' rows of coefficients.
"""

from collections.abc import Callable

import numpy as np

from pymediate.arrays import Array

# Beyond this, a whole Gram matrix costs more time and memory than its few used entries save.
WIDEST_GRAM = 1500
# Below this many entries, the solver takes longer to accept a Gram matrix than to do without.
_SMALLEST_FOR_GRAM = 12_000
ROUGH, PRECISE = 1e-4, 1e-13
_MOST_SWEEPS = {ROUGH: 2000, PRECISE: 100_000}
# Ctrl-C cannot stop the solver, so each call gets about this many multiplications.
_WORK_IN_CALL, _FEWEST_SWEEPS = 10**9, 10
_FEWEST_ENTRANTS = 32
# Predictors this near to entering are taken in at once, which mostly saves a second round.
_NEARLY = 0.85


class Predictors:
    """A matrix that many responses share, with its Gram matrix unless it is very wide."""

    def __init__(self, x: Array) -> None:
        self.x = np.asfortranarray(x)
        self.gram = np.ascontiguousarray(x.T @ x) if x.shape[1] <= WIDEST_GRAM else None


class Descent:
    """The coefficients of some responses, each solve starting from the one before.

    A unit is what has one strength: a response or, by row, all of them together.
    `barred` gives each response one predictor that it may not use. `before_call` may raise, to end
    a solve that is no longer wanted.
    """

    def __init__(
        self,
        predictors: Predictors,
        y: Array,
        l1_ratio: float,
        by_row: bool = False,
        barred: Array | None = None,
        before_call: Callable[[], None] = lambda: None,
    ) -> None:
        self._x, self._gram, self._y = predictors.x, predictors.gram, np.asfortranarray(y)
        self._l1_ratio, self._barred, self._before_call = l1_ratio, barred, before_call
        self._by_row = by_row and y.shape[1] > 1
        # The solver by row takes no Gram matrix, but a square root of one does as well.
        self._given = _shortened(self._x, self._y) if self._by_row else (self._x, self._y)
        self._products = np.asfortranarray(self._x.T @ y)
        self._gradient = self._products / len(y)
        self.coefficients = np.zeros_like(self._products)
        self.units = np.arange(1 if self._by_row else y.shape[1])

    def columns(self, units: Array) -> Array:
        """Return the responses of some units."""
        return np.arange(self._y.shape[1]) if self._by_row else units

    def emptying_strength(self) -> Array:
        """Return, before any solve, the least strength that leaves each unit all zero."""
        return self._pull(self.units).max(axis=0) / self._l1_ratio

    def solve(self, strength: Array, units: Array, tolerance: float) -> None:
        """Solve `units`, adding predictors until no other one breaks the optimality conditions."""
        tried = np.zeros((len(self.coefficients), len(self.units)), dtype=bool, order="F")
        tried[:, units] = self._sizes(self.coefficients[:, self.columns(units)]) > 0
        pull = self._pull(units)
        while len(units):
            limit = self._l1_ratio * strength[units]
            tried[:, units] |= _entrants(pull, limit, tried[:, units])
            for unit in units.tolist():
                if len(working := tried[:, unit].nonzero()[0]):
                    self._descend(unit, working, strength[unit], tolerance)
            self._refresh(self.columns(units))
            pull = self._pull(units)
            is_open = ((pull > limit) & ~tried[:, units]).any(axis=0)
            units, pull = units[is_open], pull[:, is_open]

    def fitted(self, x: Array, columns: Array) -> Array:
        """Return `x` times the coefficients of some responses."""
        coefficients = self.coefficients[:, columns]
        used = np.flatnonzero(coefficients.any(axis=1))
        return x[:, used] @ coefficients[used]

    def violation(self, strength: Array) -> float:
        """Return the worst breach of the optimality conditions, on the scale of a correlation."""
        sizes = self._sizes(self.coefficients)
        slope = self.coefficients / np.where(sizes > 0, sizes, 1)
        wanted = strength * (self._l1_ratio * slope + (1 - self._l1_ratio) * self.coefficients)
        breach = self._sizes(self._gradient - wanted) * (sizes > 0)
        x_norms, y_norms = (np.linalg.norm(a, axis=0, keepdims=True) for a in (self._x, self._y))
        scale = x_norms.T * self._sizes(y_norms) / len(self._y)
        return float(np.max(breach / np.where(scale > 0, scale, 1)))

    def _sizes(self, entries: Array) -> Array:
        return np.linalg.norm(entries, axis=1, keepdims=True) if self._by_row else np.abs(entries)

    def _pull(self, units: Array) -> Array:
        pull = self._sizes(self._gradient[:, self.columns(units)])
        if self._barred is not None:
            pull[self._barred[units], np.arange(len(units))] = 0
        return pull

    def _refresh(self, columns: Array) -> None:
        if self._gram is None:
            products = self._x.T @ (self._y[:, columns] - self.fitted(self._x, columns))
        else:
            products = self._products[:, columns] - self.fitted(self._gram.T, columns)
        self._gradient[:, columns] = products / len(self._y)

    def _descend(self, unit: int, working: Array, strength: float, tolerance: float) -> None:
        from sklearn.linear_model import enet_path

        columns = slice(None) if self._by_row else unit
        x, y = self._given[0].T.take(working, axis=0).T, self._given[1][:, columns]
        gram = products = None
        if self._by_row:
            x, y = _shortened(x, y)
            strength *= len(self._x) / len(x)
        elif self._gram is not None and x.size > _SMALLEST_FOR_GRAM:
            gram = self._gram[working[:, None], working]
            products = self._products[working, unit]
        most, work = _MOST_SWEEPS[tolerance], len(working) * y.size if gram is None else gram.size
        sweeps = min(max(_WORK_IN_CALL // work, _FEWEST_SWEEPS), most)
        for _ in range(most // sweeps):
            self._before_call()
            _, path, _, (taken,) = enet_path(
                x,
                y,
                l1_ratio=self._l1_ratio,
                alphas=np.array([strength]),
                precompute=False if gram is None else gram,
                Xy=products,
                coef_init=self.coefficients[working, columns].T,
                copy_X=False,
                check_input=False,
                tol=tolerance,
                max_iter=sweeps,
                return_n_iter=True,
            )
            self.coefficients[working, columns] = path[..., 0].T
            if taken < sweeps:
                break


def _shortened(x: Array, y: Array) -> tuple[Array, Array]:
    """Return a least-squares problem with the same solutions, and no more rows than columns."""
    if len(x) <= x.shape[1]:
        return x, y
    basis, root = np.linalg.qr(x)
    return np.asfortranarray(root), np.asfortranarray(basis.T @ y)


def _entrants(pull: Array, limit: Array, tried: Array) -> Array:
    """Mark each unit's next predictors: the most pulled, and at most as many as it has tried."""
    entrants = (pull > _NEARLY * limit) & ~tried
    room = np.maximum(tried.sum(axis=0), _FEWEST_ENTRANTS)
    for k in np.flatnonzero(entrants.sum(axis=0) > room):
        found = np.flatnonzero(entrants[:, k])
        entrants[found[np.argsort(-pull[found, k])[room[k] :]], k] = False
    return entrants
