"""The sampler of mediate_regts against its own priors, JAGS, least squares and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymediate import mediate_regts
from pymediate.arrays import triangular_root
from pymediate.inference.gibbs import describe_chains
from pymediate.models.shrinkage import algebra, equations
from pymediate.models.shrinkage.chains import Problem, Sampler
from pymediate.models.shrinkage.posterior import Posterior
from pymediate.models.shrinkage.prior import Prior
from r_reference.reference import RModel, data
from vignettes import regts as vignette

X, M = ["x1", "x2", "x3"], ["m1", "m2", "m3"]
ROLES = {"exposures": X, "mediators": M, "outcome": "y", "adjust": ["z1"], "rng": 1, "burn": 200}
PROPER = {"exposures": (4, 2), "mediators": (6, 2), "precision": (3, 2), "probit_variance": 0.5}


def from_the_prior(prior, size, n, p, q, is_binary, rng):
    """Draw parameters and data sets straight from the model's definition."""

    def gamma(pair, *shape):
        return rng.gamma(pair[0], 1 / pair[1], (size, *shape))

    shared, own = gamma(prior.exposures, p), gamma(prior.mediators, q)
    scales = gamma(prior.precision, q) ** -0.5
    sigma = np.ones(size) if is_binary else gamma(prior.precision) ** -0.5
    # Uniform entries that form a positive definite matrix are uniform over correlation matrices.
    upper = np.triu(rng.uniform(-1, 1, (5 * size, q, q)), 1) * prior.is_correlated
    matrices = upper + upper.swapaxes(1, 2) + np.eye(q)
    correlation = matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0][:size]
    covariance = correlation * scales[:, None] * scales[..., None]
    to_m = rng.laplace(0, scales[..., None] / shared[:, None])
    to_y = rng.laplace(0, sigma[:, None] / np.hstack([shared, own]))
    z = np.concatenate([np.ones((size, n, 1)), rng.normal(size=(size, n, 1))], axis=2)
    x = rng.normal(size=(size, n, p)) + z[..., 1:]
    errors = rng.normal(size=(size, n, q)) @ np.linalg.cholesky(covariance).swapaxes(1, 2)
    m = z @ rng.normal(size=(size, 2, q)) + x @ to_m.swapaxes(1, 2) + errors
    design = np.concatenate([z, x, m], axis=2)
    share = n**0.5 * np.linalg.qr(z).Q @ rng.normal(0, prior.probit_variance**0.5, (size, 2, 1))
    free = (np.linalg.pinv(z) @ (share - design[..., 2:] @ to_y[..., None]))[..., 0]
    y = design @ np.hstack([free, to_y])[..., None] + rng.normal(0, sigma, (1, n, size)).T
    truth = to_m, covariance, np.hstack([free, to_y]) if is_binary else to_y, sigma**2
    return np.concatenate([design, y], axis=2), [part[:, None] for part in truth]


def checked_quantities(gamma, covariance, outcome, variance):
    """Each parameter, and products and sums that see the dependence between them."""
    beta, root = outcome[..., -gamma.shape[2] :], np.linalg.cholesky(covariance)
    joint = np.einsum("sdk,sdkj->sdj", beta, gamma)
    sizes = np.abs(gamma).sum(axis=2) * np.abs(outcome[..., -joint.shape[2] - 3 : -3])
    whitened = np.linalg.solve(root, gamma) ** 2
    parts = [gamma, covariance, root, outcome, variance, joint, sizes, whitened.sum(axis=(2, 3))]
    return np.concatenate([part.reshape(*variance.shape, -1) for part in parts], axis=2)


def calibration_p_value(prior, n, p, is_binary, sampled_as=None, size=300, thin=8):
    """Simulation-based calibration: the truth's rank among the draws must be uniform."""
    rng = np.random.default_rng(1)
    columns, truth = from_the_prior(prior, size, n, p, 3, is_binary, rng)
    roots = np.array([triangular_root(one) for one in columns])
    problem = Problem(roots, columns if is_binary else None, n, 2, p, 3, sampled_as or prior)
    sampler, kept = Sampler(problem), []
    state, _ = sampler.advance(sampler.start(rng.spawn(size)), 6 * thin)
    for _ in range(19):
        state, parts = sampler.advance(state, thin)
        kept.append([part[:, -1] for part in parts])
    draws = checked_quantities(*(np.stack(part, axis=1) for part in zip(*kept, strict=True)))
    ranks = (draws < checked_quantities(*truth)).sum(axis=1)[:, np.ptp(draws[0], axis=0) > 0]
    counts = np.array([np.bincount(column // 4, minlength=5) for column in ranks.T])
    return stats.chisquare(counts, axis=1).pvalue.min() * len(counts)


@pytest.mark.parametrize(
    ("is_correlated", "n", "p", "is_binary"),
    [
        (True, 20, 2, False),
        (True, 45, 2, False),
        (False, 12, 2, False),
        (True, 7, 8, False),
        (False, 12, 2, True),
    ],
    ids=["full", "covariance drawn now and then", "diagonal", "more exposures than rows", "probit"],
)
def test_the_sampler_is_calibrated(is_correlated, n, p, is_binary):
    prior = Prior(is_correlated=is_correlated, **PROPER)
    # Ranks are uniform only among independent draws, and with few rows the chains move slowly.
    assert calibration_p_value(prior, n, p, is_binary, thin=25 if p > n else 10) > 0.01


def test_calibration_notices_a_wrong_prior():
    wrong = Prior(**PROPER | {"exposures": (4, 1)})
    assert calibration_p_value(Prior(**PROPER), 12, 2, False, wrong, thin=3) < 1e-4


def moments(draws):
    """The mean and the variance of draws[effect, chain, draw], with their Monte Carlo errors."""
    squares = (draws - draws.mean(axis=(1, 2), keepdims=True)) ** 2
    return {
        name: (values.mean(axis=(1, 2)), array_stats.mcse(values))
        for name, values in [("mean", draws), ("variance", squares)]
    }


def scaled_effects(fit, frame):
    """The effects on the linear scale, for columns with an SD of one."""
    alpha, beta, gamma = (fit.posterior[name] for name in ("alpha", "beta", "gamma"))
    each = gamma * beta[:, :, None]
    effects = np.stack([alpha, *np.moveaxis(each, 3, 0), each.sum(3), alpha + each.sum(3)], axis=2)
    effects *= frame[X].std().to_numpy() / (frame["y"].std() if fit.outcome == "y" else 1)
    return effects.reshape(*alpha.shape[:2], -1).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("covariance", "outcome", "shrinkage", "in_blocks"),
    [
        ("full", "y", (1, 0.1), False),
        ("full", "y", (1, 0.1), True),
        ("diagonal", "y", (3, 1), False),
        ("diagonal", "event", (3, 1), False),
    ],
)
def test_the_posterior_is_that_of_jags(r, monkeypatch, covariance, outcome, shrinkage, in_blocks):
    if in_blocks:
        monkeypatch.setattr(equations, "_MOST_DRAWN_JOINTLY", 6)
        monkeypatch.setattr(algebra, "WIDE", 1)
    model = RModel(f"{outcome} ~ {' + '.join([*X, *M])} + z1")
    length = 1500 if covariance == "full" else 3000
    theirs = r.about("oracle_regts", "regts", model, covariance == "full", *shrinkage, length)
    options = {"exposure_shrinkage": shrinkage, "mediator_shrinkage": shrinkage, "outcome": outcome}
    fit = mediate_regts(
        data("regts"), **ROLES | options, covariance=covariance, chains=8, draws=1000
    )
    for name, (ours, error) in moments(scaled_effects(fit, data("regts"))).items():
        gaps = (ours - theirs[name]) / np.hypot(error, theirs[f"{name}_error"])
        assert np.abs(gaps).max() < 4, name


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_the_flat_prior_is_least_squares(covariance):
    frame = data("regts") * np.geomspace(0.01, 100, 9) + 3
    fit = mediate_regts(frame, **ROLES, prior="flat", covariance=covariance)
    outcome = smf.ols(f"y ~ z1 + {' + '.join(X + M)}", frame).fit()
    reduced = {name: smf.ols(f"{name} ~ z1 + x1 + x2 + x3", frame).fit() for name in [*M, "y"]}
    draws = fit.posterior
    pairs = [(draws["alpha"], outcome, X), (draws["beta"], outcome, M)]
    pairs += [(draws["gamma"][..., k], reduced[name], X) for k, name in enumerate(M)]
    for values, ols, names in pairs:
        pivots = (values - ols.params[names].to_numpy()) / ols.bse[names].to_numpy()
        assert stats.kstest(pivots.reshape(-1, 3), stats.t(ols.df_resid).cdf).pvalue.min() > 1e-3
    indirect = [outcome.params[name] * reduced[name].params[X] for name in M]
    expected = np.r_[outcome.params[X], *indirect, sum(indirect), reduced["y"].params[X]]
    table = fit.tidy()
    assert (np.abs(table["estimate"] - expected) < 4 * table["std_error"] / 200).all()
    residuals = np.corrcoef(reduced["m1"].resid, reduced["m2"].resid)[0, 1]
    drawn = np.corrcoef(draws["gamma"][..., 0, :2].reshape(-1, 2).T)[0, 1]
    assert drawn == pytest.approx(residuals * (covariance == "full"), abs=0.02)


def test_flat_predictions_are_those_of_least_squares():
    frame = data("regts")
    fit = mediate_regts(frame, **ROLES, prior="flat")
    rows = frame.iloc[:3] * 2
    ours = fit.predict(rows, cutoff=1.5)
    theirs = smf.ols("y ~ z1 + x1 + x2 + x3", frame).fit().get_prediction(rows)
    np.testing.assert_allclose(ours["estimate"], theirs.predicted_mean, atol=0.02)
    # The two models split the degrees of freedom differently, which tells with 30 rows.
    np.testing.assert_allclose(ours["std_error"], theirs.se_obs * (25 / 23) ** 0.5, rtol=0.1)
    draws = fit.predictive_draws(rows, rng=1)
    np.testing.assert_allclose(ours["std_error"], draws.std(), rtol=0.02)
    np.testing.assert_allclose(ours["prob_above"], (draws > 1.5).mean(), atol=0.01)
    inside = (draws >= ours["conf_low"]) & (draws <= ours["conf_high"])
    np.testing.assert_allclose(inside.mean(), 0.95, atol=0.007)


def test_diagnostics_and_intervals_are_those_of_arviz():
    fit = mediate_regts(data("regts"), **ROLES, draws=301, conf_level=0.9)
    draws, table = fit.draws.to_numpy().T.reshape(-1, 4, 301), fit.tidy()
    np.testing.assert_allclose(table["r_hat"], array_stats.rhat(draws), rtol=1e-4)
    np.testing.assert_allclose(table["ess"], array_stats.ess(draws), rtol=1e-9)
    limits = array_stats.hdi(draws, 0.9, axis=(1, 2))
    np.testing.assert_array_equal(table[["conf_low", "conf_high"]], limits)


def test_tied_draws_do_not_look_unmixed():
    draws = np.random.default_rng(0).normal(size=(1, 4, 500)).clip(min=0)
    r_hat, ess = describe_chains(draws, 0.95)[0, -2:]
    assert r_hat < 1.01
    assert ess > 1500


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.3, 1, 3, 300]))
def test_probability_effects_follow_their_definition(seed, size):
    rng = np.random.default_rng(seed)
    alpha, beta, gamma = (rng.normal(size=(5, *shape)) for shape in [(3,), (2,), (3, 2)])
    intercept, spread, units = rng.normal(size=(5, 1)), rng.uniform(1, 2, 5), np.array([size, 1, 1])
    reduced = np.hstack([intercept, alpha + np.einsum("djk,dk->dj", gamma, beta)])
    x = np.column_stack([rng.normal(size=(20, 2)), rng.integers(2, size=20)])
    posterior = Posterior(alpha, beta, gamma, None, None, reduced, spread)
    ours = posterior.probability_effects(units, np.c_[np.ones(20), x], x == [9, 9, 1], slice(5))

    def chance(direct, *through):
        paths = [beta[:, [k]] * (gamma[..., k] @ at.T) for k, at in enumerate(through)]
        return special.ndtr((intercept + alpha @ direct.T + sum(paths)) / spread[:, None]).mean(1)

    for j, step in enumerate(np.diag(units)):
        a = x * [1, 1, j != 2]
        b = a + step
        base, both, end = chance(a, a, a), chance(a, b, b), chance(b, b, b)
        each = chance(a, b, a) - base, chance(a, a, b) - base
        np.testing.assert_allclose(
            ours[:, j].T, [end - both, *each, both - base, end - base], atol=1e-9
        )


@pytest.mark.parametrize("prior", ["laplace", "flat"])
def test_a_binary_outcome_is_adjusted_for_correlated_covariates(prior):
    rng = np.random.default_rng(0)
    t, *errors = rng.uniform(-10, 10, 600), *rng.normal(size=(3, 600))
    confounder = t**2 / 30 - 1
    x = confounder + errors[0]
    m = 0.5 * x + errors[1]
    frame = pd.DataFrame({"t": t, "year": t + 2010, "x1": x, "m1": m})
    frame["y"] = 1 * (confounder + 0.4 * m > errors[2])
    roles = ROLES | {"exposures": "x1", "mediators": "m1", "prior": prior, "draws": 300}
    fit = mediate_regts(frame, **roles | {"adjust": "year + I(year**2) + I(year**3)"})
    centred = mediate_regts(frame, **roles | {"adjust": "t + I(t**2) + I(t**3)"})
    np.testing.assert_allclose(fit.tidy()["estimate"], centred.tidy()["estimate"], atol=0.003)
    np.testing.assert_allclose(fit.predict(frame[:5]), centred.predict(frame[:5]), atol=0.02)
    theirs = smf.probit("y ~ t + I(t**2) + I(t**3) + x1 + m1", frame).fit(disp=0)
    for ours, name in [("alpha", "x1"), ("beta", "m1")]:
        assert abs(fit.posterior[ours].mean() - theirs.params[name]) < 0.6 * theirs.bse[name]


def test_a_flat_probit_does_not_shrink_a_mediator_that_tracks_its_baseline():
    z, x, change, error = np.random.default_rng(0).normal(size=(4, 500))
    frame = pd.DataFrame({"z1": z, "x1": x, "m1": 300 * z + change, "y": 1 * (change > error)})
    roles = ROLES | {"exposures": "x1", "mediators": "m1", "prior": "flat", "draws": 300}
    theirs = smf.probit("y ~ z1 + x1 + m1", frame).fit(disp=0).params["m1"]
    assert mediate_regts(frame, **roles).posterior["beta"].mean() == pytest.approx(theirs, abs=0.04)


def test_a_binary_outcome_recovers_simulated_counterfactuals():
    rng = np.random.default_rng(1)

    def people(n):
        z = rng.normal(5, 2, n)
        return (
            rng.normal(size=n) * 3 + z,
            (z + rng.normal(size=n) > 6) * 1,
            z,
            rng.normal(size=(3, n)),
        )

    def mediators(x1, x2, z, e):
        return 0.2 * x1 + x2 - 0.3 * z + e[0], 10 * (0.2 * z - x2 + 0.6 * e[0] + e[1])

    def event(x1, x2, z, e, m1, m2):
        return 0.1 * x1 + 0.6 * x2 - 0.3 * z + 0.7 * m1 + 0.05 * m2 > e[2]

    x1, x2, z, e = people(3000)
    m1, m2 = mediators(x1, x2, z, e)
    frame = pd.DataFrame({"x1": x1, "x2": x2, "z1": z, "m1": m1, "m2": m2})
    roles = ROLES | {"exposures": X[:2], "mediators": M[:2], "draws": 400, "chains": 2}
    fit = mediate_regts(frame.assign(y=event(x1, x2, z, e, m1, m2)), **roles)
    x1, x2, z, e = people(400_000)
    for name, low, high in [("x1", (x1, x2), (x1 + 1, x2)), ("x2", (x1, 0), (x1, 1))]:
        a, b = mediators(*low, z, e), mediators(*high, z, e)
        base, first, second, both = (
            event(*low, z, e, *m).mean() for m in [a, (b[0], a[1]), (a[0], b[1]), b]
        )
        end, rows = event(*high, z, e, *b).mean(), fit.tidy().query(f"exposure == '{name}'")
        truth = [end - both, first - base, second - base, both - base, end - base]
        assert (np.abs(rows["estimate"] - truth) < 3.5 * rows["std_error"]).all()
    chance = fit.predict({"x1": 6, "x2": 1, "z1": 7}).iloc[0]
    truth = event(6, 1, 7, e, *mediators(6, 1, 7, e)).mean()
    assert abs(chance["estimate"] - truth) < 3.5 * chance["std_error"] < 0.1


def test_the_default_intervals_cover_real_effects_and_the_papers_do_not():
    rng = np.random.default_rng(1)
    x, (_, gamma) = vignette.exposures(11, rng), vignette.coefficients(11)
    frames = np.array([vignette.simulate(x, rng) for _ in range(60)])
    scales, truth = frames.std(axis=1), (gamma * vignette.BETA).T
    roots = np.linalg.qr(np.dstack([np.ones((60, len(x))), frames / scales[:, None]]), mode="r")

    def coverage(prior):
        sampler = Sampler(Problem(roots, None, len(x), 1, 11, 3, prior))
        draws = sampler.advance(sampler.start(rng.spawn(60)), 450)[1]
        effects = (draws.gamma * draws.outcome[..., 11:, None])[:, 50:]
        effects *= (scales[:, -1:] / scales[:, :11])[:, None, None]
        low, high = np.quantile(effects, [0.025, 0.975], axis=1)
        return ((low < truth) & (truth < high))[:, truth != 0].mean()

    assert coverage(Prior()) > 0.9 > 0.86 > coverage(Prior(exposures=(1, 0.1), mediators=(1, 0.1)))
