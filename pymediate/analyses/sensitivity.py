"""Sensitivity of the effects to an unmeasured cause of both the mediator and the outcome."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pymediate.analyses import options
from pymediate.analyses.few_clusters import find_allowance
from pymediate.analyses.follow_up import generator_for, read_origin
from pymediate.analyses.setup import Setup
from pymediate.arrays import Array, chunks
from pymediate.engine.affine import straight_between
from pymediate.engine.confounding import pairs
from pymediate.engine.confounding.curve import Curve, zero_crossings
from pymediate.engine.confounding.latent import LOGISTIC, NORMAL
from pymediate.engine.confounding.system import Equation, System
from pymediate.engine.path import Path
from pymediate.errors import ArgumentError, ModelError
from pymediate.inference.base import check_size
from pymediate.inference.blocks import numerical_work
from pymediate.models.exponential.plain import plain_kind
from pymediate.results.mediation import MediationResult
from pymediate.results.sensitivity import SensitivityResult

FINEST_STEP, COARSEST_STEP = 0.001, 0.5
_LATENT = {"probit": NORMAL, "logit": LOGISTIC}
_NS_PER_ROW = 2000
# Up to this the time of one rho goes to the interpreter, which threads cannot share.
_INTERPRETER_NS, _RHOS_AT_ONCE = 6e6, 20


def medsens(
    x: MediationResult,
    rho_by: float = 0.1,
    sims: int = 1000,
    eps: float | None = None,
    effect_type: str = "indirect",
    *,
    rng: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> SensitivityResult:
    """Estimate the effects again at each correlation rho between the two models' errors.

    `mediate` assumes that rho is zero. An unmeasured cause of both the mediator and the outcome,
    which the treatment does not affect, would make it otherwise.

    Parameters
    ----------
    x
        A result of `mediate` with one linear or probit mediator, and a linear, probit or logit
        outcome. Its contrast, covariates, weights, covariance, scale, target and level are kept.
    rho_by
        The step of the grid of rho, from 0.001 to 0.5. The grid is symmetric about zero.
    sims
        The number of draws behind the intervals. Those of two linear models need none.
    eps
        R's tolerance. It changes nothing, since every fit is solved to full precision.
    effect_type
        What the summary, table and plot show: "indirect", "direct" or "both".
    rng
        A seed or a NumPy Generator. By default, that of `x`.
    n_jobs, progress
        As for `mediate`.

    References
    ----------
    Imai, Keele and Yamamoto (2010). Identification, inference and sensitivity analysis for causal
    mediation effects. Statistical Science, 25(1), 51-71.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import pymediate
    >>> jobs = pymediate.datasets.load("jobs")
    >>> model_m = smf.ols("job_seek ~ treat + econ_hard + sex + age", jobs).fit()
    >>> model_y = smf.ols("depress2 ~ treat + job_seek + econ_hard + sex + age", jobs).fit()
    >>> sensitivity = pymediate.medsens(pymediate.mediate(model_m, model_y, treat="treat"))
    >>> round(sensitivity.err_cr_d, 3)
    -0.273
    """
    origin, grid, sims = read_origin("medsens", x), _grid(rho_by), options.read_sims(sims)
    effect_type = options.choice("effect_type", effect_type, ["indirect", "direct", "both"])
    if eps is not None and not (isinstance(eps, Real) and float(eps) >= 0):
        raise ArgumentError(f"eps must be a number from zero up; got {eps!r}. Leave it out.")
    generator, runner = (
        generator_for(origin, rng),
        options.read_runner(n_jobs, progress, "values of rho"),
    )
    setup: Setup = origin.setup
    if x.method == "bootstrap":
        setup = replace(setup, uncertainty=setup.uncertainty.as_robust())
    with numerical_work():
        kinds = _read_kinds(setup, origin.arguments)
        system, population = _read_system(setup), x.target == "population"
        check_size(sims, width := 4 + 2 * len(system.fitted))
        normals = generator.standard_normal((sims, width))
        if allowance := find_allowance(setup, is_bootstrap=False, population=population):
            normals = allowance.widen(normals)
        curve = Curve(
            partial(_pair, system, kinds[1]),
            setup.effects,
            setup.uncertainty.covariances,
            x.conf_level,
            population,
            normals,
            allowance,
        )
        per_row = _NS_PER_ROW + len(system.fitted) ** 2 / 4
        cost = max(per_row * len(system.shares) - _INTERPRETER_NS, 0)
        blocks = chunks(len(grid), 1 if cost else _RHOS_AT_ONCE)
        numbers = np.concatenate(
            runner.map(lambda block: curve.numbers(grid[block]), blocks, cost, "Refitting")
        )
        crossings = zero_crossings(curve, grid, numbers[:, 0])
    equations = system.mediator, system.outcome
    r_square_m, r_square_y = map(partial(_r_square, system), equations, kinds)
    return SensitivityResult(
        x,
        grid,
        numbers,
        crossings,
        models=kinds,
        effect_type=effect_type,
        rho_by=float(rho_by),
        sims=sims,
        r_square_m=r_square_m,
        r_square_y=r_square_y,
        covariance=setup.uncertainty.description,
    )


def _grid(step: Any) -> Array:
    if not (isinstance(step, Real) and FINEST_STEP <= float(step) <= COARSEST_STEP):
        raise ArgumentError(
            f"rho_by must be a number from {FINEST_STEP} to {COARSEST_STEP}; got {step!r}. The "
            "zero crossings are exact at any step."
        )
    last = int(1 / float(step) - 0.25)
    return np.round(np.arange(-last, last + 1) * float(step), 12)


def _read_kinds(setup: Setup, arguments: dict[str, Any]) -> tuple[str, str]:
    """Return "linear", "probit" or "logit" for each model, or raise with what it is instead."""
    fits = [*options.read_models(arguments["model_m"]).values(), arguments["model_y"]]
    if setup.confounders:
        raise ModelError(
            "medsens does not take a result with post_treatment: its rho describes a confounder "
            "that the treatment does not affect, between two models. For linear models, multimed "
            "has a sensitivity analysis that allows for one that it does."
        )
    if len(fits) > 2:
        raise ModelError(
            f"medsens takes one mediator, and this result has {len(fits) - 1}. Its rho is the "
            "correlation of two errors."
        )
    kind_m, kind_y = map(plain_kind, fits, setup.problem.models)
    if kind_m not in ("linear", "probit") or kind_y not in ("linear", *_LATENT):
        raise ModelError(
            f"medsens does not support this pair: model_m is {kind_m}, and model_y is {kind_y}. It "
            "needs a linear or probit mediator, with a linear, probit or logit outcome."
        )
    for model, chosen in zip(setup.problem.models, setup.uncertainty.covariances, strict=True):
        if chosen.kind == "fitted":
            raise ModelError(
                f"{model.design.role} has a {chosen.name} covariance, which medsens cannot compute "
                "again at another rho. Leave it out, and pass cluster or robust_se to mediate."
            )
    return kind_m, kind_y


def _read_system(setup: Setup) -> System:
    path = Path.of(setup.problem)
    if (ends := straight_between(path)) is None:
        raise ModelError(
            f"medsens needs model_y to be a straight line in the response of model_m, and it is "
            f"curved in it. Enter {path.name!r} in the same form in both models, without powers, "
            "splines or thresholds. Interactions are allowed."
        )
    return System.of(path, ends, setup.uncertainty.sample)


def _pair(system: System, kind_y: str, rho: float) -> pairs.Pair:
    if kind_y in _LATENT:
        return pairs.BinaryOutcome(system, rho, _LATENT[kind_y])
    return (pairs.ProbitToLinear if system.mediator.is_binary else pairs.LinearPair)(system, rho)


def _r_square(system: System, equation: Equation, kind: str) -> float:
    """Return the share of the response's variance, latent if binary, that a model explains."""
    eta, shares, size = equation.eta.at(system.fitted), system.shares, system.sample.size
    if kind in _LATENT:
        explained = shares @ (eta - shares @ eta) ** 2 * size / (size - 1)
        return float(explained / (explained + _LATENT[kind].deviation ** 2))
    observed = equation.observed
    return float(
        1 - shares @ (observed - eta) ** 2 / (shares @ (observed - shares @ observed) ** 2)
    )
