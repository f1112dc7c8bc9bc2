"""From the user's fits to the analysis that R would run on their twins."""

from typing import Any

import numpy as np

from pymediate.analyses.alignment import pair_rows
from pymediate.analyses.arms import Variable
from pymediate.analyses.setup import Setup
from pymediate.analyses.variables import find_name
from pymediate.arrays import Array
from pymediate.design.aliasing import independent_columns
from pymediate.models import links
from pymediate.models.base import Fit, Model
from pymediate.models.exponential.model import GeneralizedLinearModel
from pymediate.models.exponential.newton import Likelihood
from pymediate.r.replaying import refusals
from pymediate.r.replaying.columns import in_r_columns
from pymediate.r.replaying.regression import Regression
from pymediate.r.replaying.simulation import Simulation


def contrast(fit: Fit, treat: Any, control_value: Any, treat_value: Any) -> tuple[Any, Any]:
    """Fill in R's defaults, which are the levels in order, or 0 and 1 whatever the numbers."""
    design = fit.formula.design
    name = find_name("treat", treat, design.data, f"a predictor in {fit.role}")
    if (treatment := Variable(name, [design])).is_categorical:
        if control_value is None and treat_value is None and len(levels := treatment.levels()) == 2:
            return levels[0], levels[1]
        return control_value, treat_value
    return 0 if control_value is None else control_value, 1 if treat_value is None else treat_value


def read_simulation(fits: list[Fit], setup: Setup, *, is_boot: bool, epsilon: float) -> Simulation:
    """Return R's simulation, or raise where it gives a wrong estimate."""
    (mediator,), response = setup.problem.mediators, fits[0].formula.response
    pairing = pair_rows(tuple(fits), dropobs=True)
    weights = fits[0].weights[pairing.rows[0]]
    if not np.allclose(weights, fits[1].weights[pairing.rows[1]], rtol=1e-12, atol=0):
        refusals.wrong_in_r("R stops unless both models have the very same weights")
    stand_in = None
    if not response.is_bare and mediator.model.law.support != "binary":
        stand_in = response.code
        if [f.code for f in setup.problem.outcome.design.factors_of(mediator.name)] != [stand_in]:
            refusals.wrong_in_r(f"R takes its draws of {stand_in} for {mediator.name!r} itself")
    if mediator.model.law.support == "binary":
        column = setup.problem.outcome.design.data[mediator.name]
        refusals.check_binary_coding(mediator.name, mediator.scale, column)
    check = refusals.check_resampled_terms if is_boot else refusals.check_drawn_terms
    regressions = []
    for fit, model in zip(fits, setup.problem.models, strict=True):
        check(model.design, [mediator.name, setup.treat, *setup.arms.covariates], stand_in)
        regressions.append(_regression(fit, model, weights, epsilon, is_mediator=fit is fits[0]))
    shares, arms = weights / weights.sum(), setup.arms.changes
    for_m, for_y = regressions
    return Simulation(for_m, for_y, mediator.name, mediator.scale, stand_in, arms, shares)


def check_refits(
    fits: list[Fit], setup: Setup, *, is_boot: bool, cluster: Any, dropobs: bool
) -> None:
    """Raise where R goes astray as it fits the models again, which each of these makes it do."""
    designs = [model.design for model in setup.problem.models]
    for fit, design in zip(fits, designs, strict=True):
        has_lost_rows = len(design.matrix) < fit.formula.frame.n_rows
        if is_boot or (has_lost_rows and (dropobs or cluster is not None)):
            refusals.check_refitted_terms(design, designs if dropobs else [design])
        if has_lost_rows and cluster is not None and not (is_boot or dropobs):
            refusals.check_clusters(cluster, fit)


def _regression(
    fit: Fit, model: Model, weights: Array, epsilon: float, *, is_mediator: bool
) -> Regression:
    assert isinstance(model, GeneralizedLinearModel)
    refusals.check_model(model, is_mediator=is_mediator)
    design, link, y = in_r_columns(model.design, fit.fit.model.formula), model.link, model.observed
    if len(independent_columns(design)[0]) < design.matrix.shape[1]:
        refusals.wrong_in_r(f"some of R's columns for {fit.role} are aliased")
    if isinstance(link, links.Power):
        # R holds no mean back from the pole of an inverse link.
        link = links.Power(link.power, -np.inf)
    return Regression(
        design,
        Likelihood(model.family, link, y),
        weights,
        model.trials,
        model.is_least_squares,
        model.has_free_scale,
        epsilon,
    )
