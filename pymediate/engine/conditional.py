"""Average the means over each group's coefficients, given its data.

Predicted coefficients vary less than true ones, which biases any mean that is curved in them.
A mean is a sum over rows, and a row has one group in each model. So one cubature rule, with a
dimension for each random term, can move all the groups at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special, stats

from pymediate.arrays import Array, chunks
from pymediate.engine.accuracy import contrasts, unsettled
from pymediate.engine.affine import affine_rung
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem
from pymediate.inference.base import Means, Plan, Planner
from pymediate.inference.intervals import robust_spread
from pymediate.models.links import Identity, normal_rule
from pymediate.models.mixed.model import MixedModel

# In standard errors: the error that a rule aims for, and the most that the finest may show.
_TOLERANCE, _WORST = 0.01, 0.05
# How large a rule's error may be for one constant to correct it in every resample.
_CORRECTED = 0.1
_MOST_POINTS, _PILOTS, _SCATTERED, _REACH = 4096, 7, 32, 3

Rule = tuple[Array, Array]


def curved_models(problem: Problem) -> list[MixedModel]:
    """Return the mixed models in whose groups' coefficients the means are not linear."""
    mediator, outcome = problem.models[0], problem.outcome
    is_straight = isinstance(outcome.link, Identity)
    models = [outcome] if isinstance(outcome, MixedModel) and not is_straight else []
    if isinstance(mediator, MixedModel) and not (
        is_straight and isinstance(mediator.link, Identity) and affine_rung(Path.of(problem))
    ):
        models.insert(0, mediator)
    return models


@dataclass(frozen=True)
class _Part:
    """Where a model's departures lie among the parameters, and its roots among the extended ones.

    `signs[term, group]` mirrors the rule at random, which changes no group's average. It keeps
    each point's means near the fit's, where the errors of integration were measured.
    """

    departures: slice
    roots: slice
    signs: Array


@dataclass(frozen=True)
class Layout:
    """The extended parameters, in which each curved model's are followed by its groups' roots."""

    fitted: Array
    plain: Array
    parts: list[_Part]

    @classmethod
    def of(cls, problem: Problem, curved: Sequence[MixedModel]) -> "Layout":
        """Lay out a problem's parameters."""
        fitted, plain, parts = np.empty(0), np.empty(0, dtype=int), []
        rng = np.random.default_rng(0)
        for model in problem.models:
            plain = np.append(plain, len(fitted) + np.arange(len(model.params)))
            fitted = np.append(fitted, model.params)
            if isinstance(model, MixedModel) and model in curved:
                roots = model.conditional_roots.transpose(1, 2, 0)
                departures = slice(len(plain) - model.n_departures, len(plain))
                place = slice(len(fitted), len(fitted) + roots.size)
                parts.append(_Part(departures, place, rng.choice([-1.0, 1.0], roots.shape[1:])))
                fitted = np.append(fitted, roots)
        rest = problem.correlations.params
        plain = np.append(plain, len(fitted) + np.arange(len(rest)))
        return cls(np.append(fitted, rest), plain, parts)

    @property
    def dimension(self) -> int:
        """The number of random terms."""
        return sum(len(part.signs) for part in self.parts)

    def moved(self, extended: Array, points: Array) -> Array:
        """Return params[draw], with the groups at standard normal points[draw or 1, term]."""
        params, start = extended.take(self.plain, axis=1), 0
        for part in self.parts:
            normals = points[:, start : (start := start + len(part.signs)), None] * part.signs
            roots = extended[:, part.roots].reshape(len(params), -1, *part.signs.shape)
            moves = (roots * normals[:, None]).sum(axis=2)
            params[:, part.departures] += moves.reshape(len(params), -1)
        return params


@dataclass(frozen=True)
class ConditionalAverage:
    """The `Means` at extended parameters. `correction` is the rule's error at the fit."""

    means: Means
    layout: Layout
    rule: Rule
    correction: Array | float = 0.0

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one draw takes."""
        return self.means.cost * len(self.rule[1])

    def __call__(self, params: Array, counts: Array | None = None) -> Array:
        """Return means[draw, output, scenario] over the sample, or each draw's resample."""
        (points, weights), total = self.rule, np.asarray(self.correction)
        for at in chunks(len(weights), 32 // len(params)):
            size = at.stop - at.start
            moved = self.layout.moved(
                np.tile(params, (size, 1)), points[at].repeat(len(params), axis=0)
            )
            means = self.means(moved, None if counts is None else np.tile(counts, (size, 1)))
            total = total + np.tensordot(weights[at], np.split(means, size), 1)
        return total


def plan_conditional(planner: Planner, layout: Layout, draws: Array, resampled: bool) -> Plan:
    """Plan the averaged means at extended `draws`, by the smallest rule that proves accurate."""
    rng, fitted, size = np.random.default_rng(0), layout.fitted[None], layout.dimension
    some = draws[np.arange(max(len(draws), _SCATTERED)) % len(draws)]
    scattered = layout.moved(some, rng.standard_normal((len(some), size)))
    # These make a grid of mediator values reach as far as the rule's points that matter.
    far = layout.moved(fitted.repeat(2 * size, axis=0), _REACH * _axes(size))
    plan = planner(np.vstack([scattered, far]), resampled)
    errors = robust_spread(contrasts(plan.means(scattered[:_SCATTERED])))
    errors = errors + 1e-9 * np.abs(plan.estimate).max()

    def worst(difference: Array) -> float:
        return float(np.nan_to_num(np.abs(contrasts(difference)) / errors, nan=np.inf).max())

    # The fit may have a variance of zero, at which every rule is exact, and resamples not.
    pilots = np.vstack([fitted, draws[:_PILOTS]])
    tried: list[tuple[Rule, Array]] = []
    change = np.inf
    for rule in _rules(size):
        tried.append((rule, ConditionalAverage(plan.means, layout, rule)(pilots)))
        change = worst(tried[-1][1] - tried[-2][1]) if len(tried) > 1 else np.inf
        if change < _TOLERANCE:
            break
    if change > _WORST:
        raise unsettled("over the groups' own coefficients")
    estimate, misses = tried[-1][1][0], [(rule, tried[-1][1] - means) for rule, means in tried]
    chosen = next(
        ConditionalAverage(plan.means, layout, rule, miss[0])
        for rule, miss in misses
        if worst(miss[0]) < _CORRECTED and worst(miss - miss[0]) < _TOLERANCE
    )
    return Plan(
        estimate,
        plan.by_row + (estimate - plan.estimate),
        chosen,
        lambda extended, means: plan.verify(extended[:, layout.plain], means),
    )


def _axes(size: int) -> Array:
    return np.vstack([np.eye(size), -np.eye(size)])


def _rules(size: int) -> Iterator[Rule]:
    """Yield ever finer points and weights for independent standard normals."""
    yield _axes(size) * size**0.5, np.full(2 * size, 0.5 / size)
    if size <= 4:
        for nodes in (n for n in (3, 4, 6, 8, 12, 16, 24, 32) if n**size <= _MOST_POINTS):
            grid = np.array(list(product(normal_rule(nodes), repeat=size)))
            yield grid[..., 0], grid[..., 1].prod(axis=1)
        return
    for count in (32, 128, 512, _MOST_POINTS // 2):
        half = special.ndtri(stats.qmc.Sobol(size, seed=0).random(count))
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / count)).T
        yield np.vstack([half, -half]), np.full(2 * count, 0.5 / count)
