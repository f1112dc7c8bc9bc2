"""Run an analysis again in R, and compare."""

from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.mediate import mediate
from pymediate.analyses.setup import Setup, pair_fits
from pymediate.errors import ArgumentError, EstimationError, MediationError
from pymediate.models.registry import read_fit
from pymediate.r.comparison import COMPARED, CrossCheck, compare
from pymediate.r.differences import covariance_arguments, known_differences, noisy_effects
from pymediate.r.embedded import RError, call
from pymediate.r.twins import Names, no_twin, write_twin
from pymediate.results.mediation import MediationResult

# With fewer draws, the tolerances would let almost anything pass.
_FEWEST_SIMS, _MOST_BY_DEFAULT = 50, 1000
_REPEATS = 25


def crosscheck(
    result: MediationResult,
    *,
    sims: int | None = None,
    rng: int | np.random.Generator | None = None,
) -> CrossCheck:
    """Fit a result's models again in R, run R's `mediate`, and put the two side by side.

    Parameters
    ----------
    result
        A result of `mediate`, with at least 50 draws.
    sims
        The number of R's draws, from 50 up. By default as many as the result has, up to 1000.
    rng
        A seed or a NumPy Generator, for R's draws. R's own random stream is left as it was.

    Returns
    -------
    CrossCheck
        With `table`, `ok`, `assert_ok()`, and `notes` on the known differences that apply.

    Raises
    ------
    MediationError
        If R, its mediation package or rpy2 is missing, or the analysis has no twin in R.
    """
    setup, arguments = _origin(result)
    sims = min(result.sims, _MOST_BY_DEFAULT) if sims is None else options.read_sims(sims)
    if min(sims, result.sims) < _FEWEST_SIMS:
        raise ArgumentError(
            f"A comparison needs at least {_FEWEST_SIMS} draws on each side, and there are "
            f"{result.sims} and {sims}. Pass a larger sims to mediate() or crosscheck()."
        )
    seed = options.read_rng(rng).integers(2**31 - 1)
    names, twins = _twins(result, setup, arguments)
    fitters, is_bootstrap = [twin["fitter"] for twin in twins], result.method == "bootstrap"
    notes = list(known_differences(result, setup, names, twins))
    for package in call("missing_packages", fitters):
        raise MediationError(
            f'This needs the R package {package}. Run install.packages("{package}") in R, or '
            f"`conda install -c conda-forge r-{package.lower()}`."
        )
    given = {"sims": sims, "boot": is_bootstrap} | _contrast(result, names)
    given |= {} if is_bootstrap else covariance_arguments(setup, fitters) or {}
    given |= {"outcome": "y"} if fitters[1] == "survreg" else {}
    try:
        answer = call("run_twins", twins, given, seed, _REPEATS * is_bootstrap)
    except RError as error:
        raise EstimationError(
            " ".join([f"R stops on these models, so there is nothing to compare: {error}.", *notes])
        ) from None
    spread_of = result
    if result.target == "population":
        arguments["target"] = "sample"
        spread_of = mediate(**arguments)
        notes.append(
            "R conditions on the covariates, so the standard errors here are those of "
            'target="sample". Those of the result also count the covariates as sampled.'
        )
    if noisy := noisy_effects(result, fitters, setup):
        notes.append(
            "R's simulation adds noise to its draws. Where the tolerance is infinite, a standard "
            "error is only checked for being no larger than R's."
        )
    repeats = [[each[name] for name in COMPARED] for each in answer["repeats"]]
    facts = {"R": answer["versions"], "R's Fitters": " and ".join(fitters)}
    return compare(
        result,
        answer["effects"],
        sims,
        noisy=noisy,
        spread_of=spread_of,
        repeats=np.array(repeats) if repeats else None,
        facts=facts,
        notes=notes,
    )


def _origin(result: object) -> tuple[Setup, dict[str, Any]]:
    if not isinstance(result, MediationResult):
        raise ArgumentError(f"crosscheck takes a result of mediate(); got {type(result).__name__}.")
    if result._origin is None:
        raise ArgumentError(
            "The result holds no models, as after pickling or pooling. Run mediate() again."
        )
    return result._origin.setup, result._origin.arguments


def _twins(
    result: MediationResult, setup: Setup, arguments: dict[str, Any]
) -> tuple[Names, list[dict[str, Any]]]:
    models, is_bootstrap = setup.problem.models, result.method == "bootstrap"
    if len(models) > 2:
        raise no_twin("R's mediate() takes one mediator, and no confounder after the treatment")
    if result.method == "delta":
        raise no_twin('R has no delta method. Check a result of method="quasi-bayes"')
    if result.scale != "difference":
        raise no_twin('R gives only differences. Check a result of scale="difference"')
    if is_bootstrap and setup.levels is not None:
        raise no_twin('R cannot bootstrap a mixed model. Check a result of method="quasi-bayes"')
    given = options.read_models(arguments["model_m"]) | {"model_y": arguments["model_y"]}
    fits = tuple(read_fit(fit, role) for role, fit in given.items())
    names = Names(setup)
    pairing = pair_fits([fits[0]], fits[1], [names.mediator], dropobs=True)
    sides = zip(fits, pairing.rows, models, strict=True)
    twins = [write_twin(fit, rows, model, names, setup) for fit, rows, model in sides]
    if twins[1]["fitter"] == "polr" and not is_bootstrap:
        raise no_twin('R only bootstraps an ordered outcome. Check a result of method="bootstrap"')
    if "gam" in [twin["fitter"] for twin in twins] and not is_bootstrap:
        raise no_twin('R only bootstraps a GAM. Check a result of method="bootstrap"')
    return names, twins


def _contrast(result: MediationResult, names: Names) -> dict[str, Any]:
    fixed = {names.in_r[name]: names.value(name, v) for name, v in result.covariates.items()}
    return {
        "treat": names.in_r[result.treat],
        "mediator": names.in_r[names.mediator],
        "control.value": names.value(result.treat, result.control_value),
        "treat.value": names.value(result.treat, result.treat_value),
        "covariates": fixed or None,
    }
