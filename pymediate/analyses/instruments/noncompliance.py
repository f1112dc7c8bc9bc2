"""From the three fits of `ivmediate` to the compliers' counterfactual means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymediate.analyses.alignment import pair_rows
from pymediate.analyses.arms import Arms, Variable, read_arms
from pymediate.analyses.instruments.fits import read_glm
from pymediate.analyses.uncertainty import Uncertainty, read_uncertainty
from pymediate.analyses.variables import find_mediators, find_name, find_treatment, mediator_scale
from pymediate.arrays import Array, chunks
from pymediate.design.scales import Scale
from pymediate.design.settable import check_settable
from pymediate.design.stored_terms import check_no_stored_products
from pymediate.engine.designs.compliers import GROUPS, Binary, ComplierMeans, Normal, Tile
from pymediate.engine.predictor import Predictor
from pymediate.errors import ArgumentError, DataError, ModelError, listing
from pymediate.models.base import Fit, Model, Use
from pymediate.models.links import Identity, Log
from pymediate.sampling import Sample

_SUPPORTED = "ivmediate takes linear and generalized linear models"
_TILE_ROWS = 2048


@dataclass(frozen=True)
class Noncompliance:
    """The models of the treatment, the mediator and the outcome, checked against each other."""

    models: list[Model]
    means: ComplierMeans
    params: Array
    uncertainty: Uncertainty
    enc: str
    treat: str
    mediator: str
    arms: Arms
    pushes: Arms
    n_dropped: int


def read_noncompliance(
    given: dict[str, Any],
    enc: object,
    treat: object,
    mediator: object,
    *,
    robust: str | None,
    cluster: Any,
    dropobs: bool,
    is_bootstrap: bool,
    by_compliers: bool,
) -> Noncompliance:
    """Read and check the fits, which are `given` by their roles."""
    fit_t, fit_m, fit_y = fits = [read_glm(fit, role, _SUPPORTED) for role, fit in given.items()]
    (mediator,) = find_mediators(mediator, [fit_m.formula], fit_y.formula)
    enc, treat = _find_names(fits, enc, treat, mediator)
    pairing = pair_rows((fit_t, fit_m, fit_y), dropobs)
    uncertainty = read_uncertainty(pairing, robust, cluster, is_bootstrap=is_bootstrap)
    sample, (rows_t, rows_m, rows_y) = uncertainty.sample, pairing.rows
    model_m = fit_m.on_rows(rows_m, sample, Use(True))
    model_y = fit_y.on_rows(rows_y, sample, Use(False))
    designs = [fit_t.formula.design.take(rows_t), model_m.design, model_y.design]
    encouragement, treatment = Variable(enc, designs), Variable(treat, designs)
    for variable in (encouragement, treatment):
        if len(levels := variable.levels()) != 2:
            raise DataError(
                f"{variable.name!r} must be binary, but it takes {listing(levels)}. Recode it."
            )
    pushes, arms = (read_arms(designs, name, [mediator], None, None, None) for name in (enc, treat))
    model_t = _treatment_model(fit_t, rows_t, sample, pushes, arms)
    models = [model_t, model_m, model_y]
    for model in models:
        check_settable(model.design, [enc, treat, mediator])
        check_no_stored_products(model.design, model.offset, [enc, treat, mediator])
    scale = mediator_scale(mediator, fit_m.formula, rows_m, model_m, model_y)
    starts = np.cumsum([0, *(len(model.params) for model in models)]).tolist()
    law, ends = _read_law(model_m, model_y, mediator, scale, starts[2] - 1)
    groups = [{**arms.changes[t], **pushes.changes[z]} for t, z in GROUPS]
    at_ends = [{**group, mediator: scale.column(end[None])} for end in ends for group in groups]
    tiles = []
    for rows in chunks(len(rows_t), _TILE_ROWS):
        sides = zip(models, starts, (pushes.changes, groups, at_ends), strict=False)
        tiles.append(Tile(rows, *(Predictor.of(*side, np.r_[rows]) for side in sides)))
    params = np.concatenate([model.params for model in models])
    law = law.tuned(tiles, params) if isinstance(law, Normal) else law
    means = ComplierMeans(tiles, law, sample, by_compliers)
    uncertainty = uncertainty.given_arms(pushes.rows)
    return Noncompliance(
        models, means, params, uncertainty, enc, treat, mediator, arms, pushes, pairing.n_dropped
    )


def _find_names(fits: list[Fit], enc: object, treat: object, mediator: str) -> tuple[str, str]:
    first, *later = (fit.formula for fit in fits)
    responses = list(first.response.data)
    treat = find_name(
        "treat",
        responses[0] if treat is None else treat,
        responses,
        "the response of model_t, the treatment received",
    )
    find_treatment(treat, [mediator], [formula.design for formula in later])
    for name in (mediator, *later[1].response.data):
        if name in first.design.data:
            raise ModelError(
                f"model_t uses {name!r} as a predictor, but that comes after the treatment. "
                "Remove it from that formula."
            )
    if enc is None:
        raise ArgumentError(
            "The instrument is missing. Pass enc, the randomized encouragement, which is one of "
            f"the predictors of model_t: {listing(first.design.data)}."
        )
    among = "a predictor in model_t, as the instrument must be"
    return find_name("enc", enc, list(first.design.data), among), treat


def _treatment_model(fit: Fit, rows: Array, sample: Sample, pushes: Arms, arms: Arms) -> Model:
    treated = arms.rows[1]
    try:
        model = fit.on_rows(rows, sample, Use(False))
    except ModelError as error:
        if all(np.ptp(1 * treated[pushed]) for pushed in pushes.rows):
            raise
        raise ModelError(
            "Everyone with one value of the encouragement has the same treatment, so a binomial "
            "model_t shows separation. Fit model_t with ols, which allows one-sided noncompliance."
        ) from error
    is_linear = isinstance(model.link, Identity)
    if not ((is_linear or model.is_probability) and np.array_equal(model.observed, treated)):
        raise ModelError(
            "model_t must be a linear or binomial model of a response that is 1 where the "
            f"treatment is {arms.treat_value!r} and 0 elsewhere. Code the treatment as 0 and 1."
        )
    return model


def _read_law(
    model_m: Model, model_y: Model, name: str, scale: Scale, variance_at: int
) -> tuple[Binary | Normal, Array]:
    """Return the mediator's law, and the two responses at which the outcome is evaluated."""
    is_linear = model_m.law.support == "real" and isinstance(model_m.link, Identity)
    if model_m.law.support == "binary" or (is_linear and np.isin(model_m.observed, (0, 1)).all()):
        return Binary(), np.array([0.0, 1.0])
    if not is_linear:
        raise ModelError(
            "model_m must be linear or binomial in ivmediate. For a skewed mediator, use its log "
            "in both formulas."
        )
    if not (isinstance(model_y.link, Identity | Log) or model_y.is_probability):
        raise ModelError(
            "With a continuous mediator, model_y must be linear, binomial, or have a log link."
        )
    ends, design = np.array([model_m.observed.min(), model_m.observed.max()]), model_y.design
    low, high = (design.moving_at(name, {name: scale.column(end[None])}) for end in ends)
    along = ((model_m.observed - ends[0]) / np.ptp(ends))[:, None]
    curvature = design.matrix[:, design.columns_of(name)] - low - along * (high - low)
    if not (np.abs(curvature) <= 1e-5 * np.abs(high - low).max(axis=0)).all():
        raise ModelError(
            f"model_y must be a straight line in the response of model_m, on the scale of its "
            f"link; the slope may differ between rows. Write {name!r} alike in both formulas, "
            "with no powers or splines of it."
        )
    return Normal((ends[0], ends[1]), variance_at), ends
