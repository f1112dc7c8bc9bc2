"""R's simulation of the mediator and the outcome, in the order in which it takes random numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymediate.arrays import ALL_ROWS, Array, chunks, symmetric_root
from pymediate.design.matrix import Changes
from pymediate.design.scales import Scale
from pymediate.errors import EstimationError
from pymediate.inference.blocks import Runner
from pymediate.r.replaying.columns import source_column
from pymediate.r.replaying.regression import Regression, Solution
from pymediate.r.replaying.stream import Stream

_CELLS = 2**15
_REFIT_CELLS = 2**18
_NODES = 20


@dataclass(frozen=True)
class Simulation:
    """Two regressions, and the arms at which they are evaluated.

    Means are indexed [draw, 2 * t + s], for the treatment's arm t and the mediator's arm s.

    Attributes
    ----------
    scale
        Takes a drawn response to the mediator's column.
    stand_in
        The code of the outcome's factor that is the response itself, as log(m) may be.
    shares
        Each row's share in the average.
    """

    mediator: Regression
    outcome: Regression
    name: str
    scale: Scale
    stand_in: str | None
    arms: tuple[Changes, Changes]
    shares: Array

    @property
    def support(self) -> str:
        """The mediator's values: "real", "binary" or "counts"."""
        return self.mediator.likelihood.family.support

    @cached_property
    def is_affine(self) -> bool:
        """Whether the outcome's linear predictor is a straight line in the drawn response."""
        design = self.outcome.design
        factors = design.factors_of(self.name)
        return self.support == "binary" or (
            len(factors) == 1
            and factors[0].levels is None
            and (self.stand_in is not None or source_column(design, factors[0]) is not None)
        )

    def quasi_bayes(
        self, stream: Stream, covariances: list[Array], sims: int, bar: Runner
    ) -> Array:
        """Draw each model's coefficients, and then the mediator, one row of the data at a time."""
        alphas, betas = (
            model.fit.coefficients
            + stream.rnorm(sims * len(covariance)).reshape(sims, -1) @ symmetric_root(covariance)
            for model, covariance in zip((self.mediator, self.outcome), covariances, strict=True)
        )
        blocks = chunks(len(self.shares), max(_CELLS // sims, 1))
        sigma = np.sqrt(self.mediator.dispersion(self.mediator.fit)[0])
        # R draws the whole treated arm of a discrete mediator before the control arm.
        treated = {
            rows.start: self._discrete(stream, self._centers(1, alphas, rows))
            for rows in (() if self.support == "real" else blocks)
        }

        def total(rows: slice) -> None:
            control = self._centers(0, alphas, rows)
            if self.support == "real":
                noise = sigma * stream.rnorm(control.size).reshape(control.shape)
                drawn = [control + noise, self._centers(1, alphas, rows) + noise]
            else:
                drawn = [self._discrete(stream, control), treated.pop(rows.start)]
            means[:] += self._means(betas, drawn, rows)

        means = np.zeros((sims, 4))
        Runner(1, bar.progress).map(total, blocks, 0, "Replaying")
        return means

    def bootstrap(self, stream: Stream, sims: int, runner: Runner) -> Array:
        """Return the means of each resample, and then those of the fits as they are."""
        n_rows = len(self.shares)
        indices = np.empty((n_rows, sims), dtype=np.int32)
        for rows in chunks(n_rows, max(_CELLS // sims, 1)):
            indices[rows] = stream.sample_int(n_rows, indices[rows].size).reshape(-1, sims) - 1

        def refit(block: slice) -> tuple[Array, Array, Array]:
            own = indices[:, block] + n_rows * np.arange(block.stop - block.start)
            counts = np.bincount(own.ravel(), minlength=own.size).reshape(-1, n_rows).astype(float)
            return self._parameters(self.mediator.refit(counts), self.outcome.refit(counts))

        blocks = chunks(sims, max(_REFIT_CELLS // n_rows, 1))
        cost = self.mediator.cost + self.outcome.cost
        original = self._parameters(self.mediator.fit, self.outcome.fit)
        # R simulates the original fits before the resamples and after them, and reports the latter.
        fits = [original, *runner.map(refit, blocks, cost, "Refitting"), original]
        alphas, sigmas, betas = (np.concatenate(part) for part in zip(*fits, strict=True))

        def simulate(block: slice) -> Array:
            control, treated = (self._centers(s, alphas[block], ALL_ROWS) for s in (0, 1))
            if self.support == "real":
                noise = stream.rnorm(control.size).reshape(-1, n_rows).T * sigmas[block]
                return self._means(betas[block], [control + noise, treated + noise], ALL_ROWS)
            drawn = self._discrete(stream, np.stack([treated.T, control.T], axis=1))
            return self._means(betas[block], [drawn[:, 1].T, drawn[:, 0].T], ALL_ROWS)

        blocks = chunks(sims + 2, max(_CELLS // n_rows, 1))
        return np.concatenate(Runner(1, runner.progress).map(simulate, blocks, 0, "Replaying"))[1:]

    def exact_means(self, variance: float) -> Array:
        """Return the means at the fitted coefficients, for a normal mediator of some variance."""
        nodes, masses = np.polynomial.hermite_e.hermegauss(_NODES)
        centers = [self._centers(s, self.mediator.fit.coefficients, ALL_ROWS) for s in (0, 1)]
        drawn = [center + np.sqrt(variance) * nodes for center in centers]
        betas = self.outcome.fit.coefficients.repeat(_NODES, axis=0)
        return masses[None] / masses.sum() @ self._means(betas, drawn, ALL_ROWS)

    def _parameters(self, mediator: Solution, outcome: Solution) -> tuple[Array, Array, Array]:
        sigmas = np.sqrt(self.mediator.dispersion(mediator))
        return mediator.coefficients, sigmas, outcome.coefficients

    @cached_property
    def _mediator_matrices(self) -> list[Array]:
        return [self.mediator.design.at(arm) for arm in self.arms]

    @cached_property
    def _lines(self) -> list[tuple[Array, Array]]:
        """Each arm's outcome design with the response at 0, and what a step to 1 adds."""
        design, moving = self.outcome.design, self.outcome.design.columns_of(self.name)
        lines = []
        for arm in self.arms:
            if self.is_affine:
                low, high = (design.at({**arm, **self._setting(np.array([v]))}) for v in (0.0, 1.0))
            else:
                low = high = design.at(arm)
                low[:, moving] = 0
            lines.append((low, (high - low)[:, moving]))
        return lines

    def _setting(self, responses: Array) -> Changes:
        if self.stand_in is not None:
            return {self.name: responses, self.stand_in: responses[:, None]}
        return {self.name: self.scale.column(responses)}

    def _centers(self, arm: int, alphas: Array, rows: slice) -> Array:
        """Return the mediator's mean[row, draw]."""
        return self.mediator.mean(self._mediator_matrices[arm][rows] @ alphas.T)

    def _discrete(self, stream: Stream, means: Array) -> Array:
        most = 1 if self.support == "binary" else 2**30 - 1
        if not 0 <= means.min() <= means.max() <= most:
            raise EstimationError(
                "Some draws give the mediator an impossible mean, and R then has missing values. "
                "Use mediate(), or a link that keeps the mean in range."
            )
        return stream.rbinom(means) if self.support == "binary" else stream.rpois(means)

    def _means(self, betas: Array, drawn: list[Array], rows: slice) -> Array:
        """Return the share of some rows in the means, given each arm's mediator[row, draw]."""
        design, shares = self.outcome.design, self.shares[rows]
        on_moving = betas[:, design.columns_of(self.name)]
        means = np.empty((len(betas), 4))
        for t, (low, step) in enumerate(self._lines):
            base, slope = low[rows] @ betas.T, np.dot(step[rows], on_moving.T)
            for s, values in enumerate(drawn):
                eta = slope * values if self.is_affine else self._curve(t, on_moving, values, rows)
                eta += base
                means[:, 2 * t + s] = shares @ self.outcome.likelihood.link.mean(eta)
        return means

    def _curve(self, arm: int, coefficients: Array, values: Array, rows: slice) -> Array:
        """Return the part of the linear predictor that moves with the mediator."""
        positions = np.arange(len(self.shares))[rows].repeat(values.shape[1])
        changes = {**self.arms[arm], **self._setting(values.ravel().astype(float))}
        columns = self.outcome.design.moving_at(self.name, changes, positions)
        return np.einsum("ndk,dk->nd", columns.reshape(*values.shape, -1), coefficients)
