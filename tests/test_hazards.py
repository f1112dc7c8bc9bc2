"""Cox and additive-hazards outcomes, against survival, timereg and known truths."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from scipy import special

from pymediate import MediationError, mediate
from pymediate.models import aalen
from pymediate.sampling import Sample
from r_reference import reference
from r_reference.reference import RModel
from tests.support import (
    EFFECTS,
    assert_same,
    brute_force,
    contrast,
    estimates,
    plug_in,
    problem_of,
    standard_errors,
)

DATA = reference.data("hazards")
AT = {"survival": {"quantity": "survival", "time": 25}, "rmst": {"quantity": "rmst", "time": 25}}
KINDS = ["survival", "rmst", "aalen"]


def cox(formula="days ~ t + m + x", data=DATA, ties="efron", **arguments):
    return smf.phreg(formula, data, status="event", ties=ties, **arguments).fit()


def outcome(kind, formula="days ~ t + m + x", data=DATA):
    return aalen(formula, data, event="event") if kind == "aalen" else cox(formula, data)


def mediator(data=DATA):
    return smf.ols("m ~ t + x", data).fit()


def adapted(fit, **arguments):
    """The outcome's model, and the sample."""
    model_m = smf.ols(f"{'mb' if 'mb' in fit.model.exog_names else 'm'} ~ t + x", DATA).fit()
    setup = problem_of(model_m, fit, **arguments)
    return setup.problem.outcome, setup.uncertainty.sample


def predictions(model, params, rows=slice(5)):
    """Some rows' outcomes at params[draw]."""
    width = model.design.matrix.shape[1]
    eta = params[:, :width] @ model.design.matrix[rows].T + model.offset[rows]
    return model.link.bind(params[:, width:]).mean(eta)


def delta_errors(model, root):
    ahead, behind = (predictions(model, model.params + step * root.T) for step in (1e-4, -1e-4))
    return np.linalg.norm(ahead - behind, axis=0) / 2e-4


def slow_baseline(fit, params):
    """The event times, the baseline's jumps and their variances, one risk set at a time."""
    model = fit.model
    risk = np.exp(model.exog @ params + (0 if model.offset is None else model.offset))
    times, totals = np.unique(model.endog[model.status == 1]), []
    for time in times:
        at_risk = (model.endog >= time) & (True if model.entry is None else model.entry <= time)
        dying = (model.endog == time) & (model.status == 1)
        gone = np.arange(dying.sum()) / dying.sum() * (model.ties == "efron")
        totals.append(risk[at_risk].sum() - gone * risk[dying].sum())
    return times, *(np.array([(total**power).sum() for total in totals]) for power in (-1, -2))


def slow_outcome(eta, times, jumps, quantity, time):
    curves = np.exp(-np.outer(np.exp(eta), np.append(0, np.cumsum(jumps[times <= time]))))
    widths = np.diff([0, *times[times <= time], time])
    return curves[:, -1] if quantity == "survival" else curves @ widths


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("late", [False, True], ids=["plain", "offset and entry"])
def test_cox_matches_coxph_and_survfit(r, ties, late):
    formula = "Surv(entry, days, event) ~ offset(off) +" if late else "Surv(days, event) ~"
    answer = r.about("hazards_cox", "hazards", RModel(f"{formula} t * mb + x", "coxph", ties), 25)
    fit = cox("days ~ t * mb + x", ties=ties, **{"offset": "off", "entry": "entry"} if late else {})
    for quantity, at in AT.items():
        model, sample = adapted(fit, cluster="school", **at)
        np.testing.assert_allclose(model.params[:4], answer["coefficients"], rtol=1e-6)
        for kind, factor in (("model", 1), ("HC0", 1), ("cluster", 30 / 29)):
            rows = sample if kind == "cluster" else Sample(sample.weights, sample.repeats)
            root = model.covariance_root(kind, rows)[:4]
            np.testing.assert_allclose((root @ root.T).ravel() / factor, answer[kind], rtol=1e-6)
        (ours,) = predictions(model, model.params[None])
        np.testing.assert_allclose(ours, answer[quantity], rtol=1e-5)
        result = plug_in(smf.logit("mb ~ t + x", DATA).fit(disp=0), fit, **at)
        np.testing.assert_allclose(estimates(result), answer[f"{quantity}_effects"], rtol=1e-5)
    model, sample = adapted(fit, **AT["survival"])
    errors = delta_errors(model, model.covariance_root("model", sample))
    np.testing.assert_allclose(errors, answer["survival_se"], rtol=1e-6)


def test_the_restricted_mean_has_the_error_of_the_whole_curve():
    fit = cox(entry="entry")
    model, sample = adapted(fit, **AT["rmst"])
    times, jumps, variances = slow_baseline(fit, fit.params)

    def rmst(params, jumps):
        return slow_outcome(fit.model.exog[:5] @ params, times, jumps, **AT["rmst"])

    moved = fit.params + 1e-7 * np.linalg.cholesky(fit.cov_params()).T
    nudged = [rmst(params, slow_baseline(fit, params)[1]) for params in moved]
    nudged += [rmst(fit.params, jumps + 1e-7 * step) for step in np.diag(np.sqrt(variances))]
    expected = np.linalg.norm(nudged - rmst(fit.params, jumps), axis=0) / 1e-7
    errors = delta_errors(model, model.covariance_root("model", sample))
    np.testing.assert_allclose(errors, expected, rtol=1e-4)


@pytest.mark.parametrize("quantity", AT)
def test_robust_errors_of_the_curve_are_those_of_reweighting_each_row(quantity):
    """Breslow's rule takes any weights, so each row's influence can be found by a small nudge."""
    fit = cox(ties="breslow", entry="entry")
    model, sample = adapted(fit, **AT[quantity])
    refits, _ = model.refitter()(1 + 0.01 * np.vstack([np.eye(300), -np.eye(300)]))
    ahead, behind = np.split(predictions(model, refits), 2)
    errors = delta_errors(model, model.covariance_root("HC0", sample))
    np.testing.assert_allclose(errors, np.linalg.norm(ahead - behind, axis=0) / 0.02, rtol=1e-3)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize(("response", "time"), [("days", 25), ("years", 0.8)])
def test_a_resample_refits_the_coefficients_and_the_baseline(ties, response, time):
    options = {"ties": ties, "offset": "off"} | ({"entry": "entry"} if response == "days" else {})
    formula, rng = f"{response} ~ t + m + x", np.random.default_rng(0)
    fit, counts = cox(formula, **options), rng.multinomial(300, np.full(300, 1 / 300), 3)
    refits = [cox(formula, DATA.loc[DATA.index.repeat(row)], **options) for row in counts]
    for quantity in AT:
        model, sample = adapted(fit, quantity=quantity, time=time)
        ours = predictions(model, model.refitter()(counts.astype(np.float32))[0])
        errors = delta_errors(model, model.covariance_root("model", sample))
        for found, refit in zip(ours, refits, strict=True):
            eta = fit.model.exog[:5] @ refit.params + DATA["off"].to_numpy()[:5]
            expected = slow_outcome(eta, *slow_baseline(refit, refit.params)[:2], quantity, time)
            assert (np.abs(found - expected) < 0.002 * errors).all()


@pytest.mark.parametrize("quantity", AT)
@pytest.mark.parametrize("terms", ["t * m + x", "t + m * x + g", "t + m + I(m > 1) + x"])
def test_cox_effects_match_a_sum_over_the_mediator(quantity, terms):
    fit, model_m = cox(f"days ~ {terms}"), mediator()
    times, jumps, _ = slow_baseline(fit, fit.params)

    def predict(rows):
        eta = patsy.dmatrix(terms, rows, return_type="dataframe")[fit.model.exog_names] @ fit.params
        return slow_outcome(np.asarray(eta), times, jumps, **AT[quantity])

    points = np.arange(-6.01, 8, 0.02) if ">" in terms else None
    expected = brute_force(model_m, fit, DATA, "m", predict=predict, points=points)
    result = plug_in(model_m, fit, **AT[quantity])
    assert (np.abs(estimates(result) - expected) < 0.003 * standard_errors(result)).all()


def test_the_restricted_mean_holds_at_any_hazard():
    fit = cox("years ~ t + m + x")
    model, _ = adapted(fit, quantity="rmst", time=2)
    times, jumps, _ = slow_baseline(fit, fit.params)
    eta = np.linspace(-40, 40, 4001)
    expected = slow_outcome(eta - model.params[3], times, jumps, "rmst", 2)
    for precision, tolerance in ((np.float64, 1e-5), (np.float32, 3e-5)):
        link = model.link.bind(model.params[None, 4:].astype(precision))
        assert np.abs(link.mean(eta[None].astype(precision)) - expected).max() < tolerance


def test_aalen_matches_timereg(r):
    model = RModel("Surv(years, event) ~ const(g) + const(t) + const(m) + const(t * m)", "aalen")
    answer = r.about("hazards_aalen", "hazards", model)
    fit = aalen("years ~ g + t + m + I(t * m)", DATA, event="event")
    np.testing.assert_allclose(fit.params, answer["coefficients"], rtol=1e-7)
    np.testing.assert_allclose(np.ravel(fit.cov_params()), answer["plain"], rtol=1e-7)
    np.testing.assert_allclose(np.ravel(fit.cov_HC0), answer["robust"], rtol=1e-7)


def test_aalen_draws_with_timeregs_robust_or_clustered_covariance(r):
    model = RModel("Surv(years, event) ~ const(t) + const(m) + const(x)", "aalen")
    fit = outcome("aalen", "years ~ t + m + x")
    for function, cluster, factor in (("", None, 1), ("_clustered", "school", 30 / 29)):
        answer = r.about(f"hazards_aalen{function}", "hazards", model)
        root = problem_of(mediator(), fit, cluster=cluster).covariance_root()[-4:-1]
        np.testing.assert_allclose((root @ root.T).ravel() / factor, answer["robust"], rtol=1e-7)


def test_aalen_on_tied_times_is_timeregs_mean_over_their_orders(r):
    model, seeds = RModel("Surv(days, event) ~ const(t) + const(m) + const(x)", "aalen"), 200
    fit = outcome("aalen")
    answer = r.about("hazards_aalen_tied", "hazards", model, seeds, True)
    error = np.array(answer["sd"][:3]) / np.sqrt(seeds)
    assert (np.abs(fit.params - answer["mean"][:3]) < 4 * error).all()
    np.testing.assert_allclose(np.append(fit.bse, fit.HC0_se), answer["mean"][3:], rtol=0.005)
    # Left to itself, timereg also moves tied events later, by up to half a day.
    answer = r.about("hazards_aalen_tied", "hazards", model, 50, False)
    assert min(answer["sd"]) > 0
    assert (np.abs(fit.params - answer["mean"][:3]) < 0.1 * fit.bse).all()
    np.testing.assert_allclose(np.append(fit.bse, fit.HC0_se), answer["mean"][3:], rtol=0.02)


def test_aalen_results_behave_as_statsmodels_results():
    def doubled(values):
        return 2 * values

    data = DATA.assign(event=DATA["event"].where(DATA.index != 3), x=DATA["x"].shift())
    fit = aalen("days ~ t + doubled(x)", data, event="event")
    complete = aalen("days ~ t + x", data.dropna()[::-1], event=data.dropna()["event"][::-1] == 1)
    assert fit.nobs == 298
    assert list(fit.params.index) == list(fit.HC0_se.index) == ["t", "doubled(x)"]
    np.testing.assert_allclose(fit.params * [1, 2], complete.params)
    np.testing.assert_allclose(fit.predict(pd.DataFrame({"t": [1], "x": [0.5]})), fit.params.sum())
    assert "doubled(x)" in str(fit.summary())


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_aalen_resamples_match_refits_in_any_unit_of_time(unit):
    data = DATA.assign(days=DATA["days"] * unit)
    fit, rng = outcome("aalen", data=data), np.random.default_rng(0)
    counts = rng.multinomial(300, np.full(300, 1 / 300), 4)
    ours, _ = adapted(fit)[0].refitter()(counts.astype(np.float32))
    for found, row in zip(ours, counts, strict=True):
        refit = outcome("aalen", data=data.loc[data.index.repeat(row)])
        assert (np.abs(found[:3] - refit.params) < 0.002 * fit.bse).all()
    np.testing.assert_allclose(fit.params * unit, outcome("aalen").params)


def test_hazard_differences_are_products_whatever_the_names():
    data = DATA.rename(columns={"t": "A", "x": "Age"})
    model_m, fit = smf.ols("m ~ A + Age", data).fit(), outcome("aalen", "days ~ A + m + Age", data)
    result = plug_in(model_m, fit, treat="A")
    np.testing.assert_allclose(result.d0, model_m.params["A"] * fit.params["m"])
    np.testing.assert_allclose(result.z0, fit.params["A"])
    assert result.units == "hazard, in events per unit of days"


@cache
def simulated_fits(is_additive, n, seed):
    rng = np.random.default_rng(seed)
    t, x = rng.integers(2, size=n), rng.uniform(-1, 1, n)
    m = 0.8 * t + 0.4 * x + 0.7 * rng.normal(size=n)
    eta = 0.4 * t + 0.5 * m + 0.3 * x
    if is_additive:
        death = 60 * rng.exponential(size=n) / (2.5 + eta)
    else:
        death = 35 * np.sqrt(rng.exponential(size=n) / np.exp(eta))
    days = np.minimum(death, rng.uniform(10, 80, n))
    columns = {"t": t, "x": x, "m": m, "days": days, "event": (days == death).astype(int)}
    data = pd.DataFrame(columns)
    return mediator(data), outcome("aalen" if is_additive else "cox", data=data)


def truth(kind):
    x, (z, weights) = np.linspace(-0.995, 0.995, 200)[:, None], special.roots_hermitenorm(40)

    def mean(t, s):
        eta = 0.4 * t + 0.5 * (0.8 * s + 0.4 * x + 0.7 * z) + 0.3 * x
        root = np.exp(eta / 2) / 35
        values = {
            "aalen": eta / 60,
            "survival": np.exp(-((25 * root) ** 2)),
            "rmst": np.sqrt(np.pi) / 2 * special.erf(25 * root) / root,
        }
        return np.mean(values[kind] @ weights) / weights.sum()

    return contrast([[mean(t, s) for s in (0, 1)] for t in (0, 1)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_sample_recovers_the_truth_in_linear_memory(kind):
    fits = simulated_fits(kind == "aalen", 15_000, 0)
    for options in ({"sims": 300}, {"sims": 30, "boot": True}):
        tracemalloc.start()
        result = mediate(*fits, treat="t", rng=0, n_jobs=1, **options, **AT.get(kind, {}))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (np.abs(estimates(result) - truth(kind)) < 3.5 * standard_errors(result)).all()
        # A table of rows by event times would take 1 GB.
        assert peak < 100e6


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_the_truth(kind):
    """Over 120 samples, 95% intervals cover in under 88% about once in a thousand times."""
    true, covered, at = truth(kind), [], AT.get(kind, {})
    for seed in range(120):
        fits = simulated_fits(kind == "aalen", 200, seed)
        result = mediate(*fits, treat="t", sims=300, rng=seed, **at)
        low, high = np.quantile([getattr(result, f"{e}_sims") for e in EFFECTS], [0.025, 0.975], 1)
        covered.append((low < true) & (true < high))
    assert np.mean(covered, axis=0).min() >= 0.88
    assert np.mean(covered) < 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_agree_on_the_standard_errors(kind):
    fits, at = (mediator(), outcome(kind, "days ~ t * m + x")), AT.get(kind, {})
    pairs = [({"robust_se": True}, {"boot_ci_type": "bca"}), ({"cluster": "school"},) * 2]
    for drawn, resampled in pairs:
        first = mediate(*fits, treat="t", rng=0, covariates={"x": 0.5}, **drawn, **at)
        second = plug_in(*fits, sims=1000, covariates={"x": 0.5}, **resampled, **at)
        np.testing.assert_allclose(standard_errors(first), standard_errors(second), rtol=0.15)
        assert second.n_failed == 0


@pytest.mark.parametrize("boot", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_missing_rows_text_and_far_origins_change_nothing(kind, boot):
    options = {"treat": "t", "sims": 100, "rng": 0, "boot": boot} | AT.get(kind, {})
    messy = DATA.assign(t=np.where(DATA["t"] == 1, "treated", "control"))
    messy.loc[:9, "days"], messy.loc[10:14, "event"] = np.nan, np.nan
    other = messy.assign(x=messy["x"].where(messy.index < 290))
    clean = DATA[15:290]
    expected = mediate(mediator(clean), outcome(kind, data=clean), **options)
    fits = mediator(other), outcome(kind, data=messy)
    assert_same(expected, mediate(*fits, dropobs=True, **options), 1e-3)
    far = outcome(kind, "days ~ t + m + I(x + 2000)", clean)
    assert_same(expected, mediate(mediator(clean), far, **options), 1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_terms_may_span_the_constant_that_the_baseline_holds(kind):
    full, reduced = (
        plug_in(mediator(), outcome(kind, f"days ~ {terms} + t + m"), **AT.get(kind, {}))
        for terms in ("0 + g", "g")
    )
    assert_same(full, reduced, 1e-3)


@pytest.mark.parametrize("quantity", AT)
def test_a_resample_with_no_event_by_the_time_has_no_effect(quantity):
    time = np.sort(DATA["years"][DATA["event"] == 1])[1]
    result = plug_in(mediator(), cox("years ~ t + m + x"), sims=200, quantity=quantity, time=time)
    assert result.n_failed == 0
    assert np.mean(np.abs(result.tau_sims) < 1e-3 * abs(result.tau_coef)) > 0.05


def test_a_cox_fits_own_groups_are_used():
    fit = smf.phreg("days ~ t + m + x", DATA, status="event").fit(groups=DATA["school"])
    model, sample = adapted(fit, **AT["survival"])
    assert sample.n_clusters == 30
    assert "cluster" in mediate(mediator(), fit, treat="t", sims=20, **AT["rmst"]).covariance
    assert model.notes == ()


@pytest.mark.parametrize("kind", KINDS)
def test_a_resample_may_lack_a_rare_category(kind):
    rare = DATA.index[(DATA["event"] == 1) & DATA["days"].between(15, 30)][:2]
    data = DATA.assign(g=DATA["g"].where(~DATA.index.isin(rare), "rare"))
    fits, at = (mediator(), outcome(kind, "days ~ t + m + x + g", data)), AT.get(kind, {})
    assert plug_in(*fits, sims=200, **at).n_failed == 0


def test_thin_ends_and_late_entry_are_noted():
    def notes(fit, time):
        return " ".join(adapted(fit, quantity="survival", time=time)[0].notes)

    assert "Few rows" in notes(cox(), DATA["days"].max())
    late = cox(data=DATA.assign(entry=1), entry="entry")
    assert "earliest entry, 1" in notes(late, 25)
    assert "coxph leaves them out" in notes(late, 25)


def run(fit, **arguments):
    return mediate(mediator(), fit, treat="t", **arguments or AT["rmst"])


GAP = DATA.assign(entry=np.where(DATA["days"] > 15, 15.5, 0))
REFUSALS = {
    "past the end of the follow-up": lambda: run(cox(), quantity="rmst", time=500),
    "not after the first event": lambda: run(cox(), quantity="survival", time=0.5),
    "No row is at risk between 15 and 15.5": lambda: run(cox(data=GAP, entry="entry")),
    "does not give quantity='mean'": lambda: run(cox(), sims=10),
    "does not give quantity='rmst'": lambda: run(outcome("aalen")),
    "Recode it as 0 and 1": lambda: run(cox(data=DATA.assign(event=DATA["event"] + 1))),
    "regularized": lambda: run(cox().model.fit_regularized(alpha=0.01, refit=True)),
    "no finite estimate": lambda: run(cox(data=DATA.assign(event=DATA["event"] * DATA["t"]))),
    "can only be the outcome": lambda: mediate(
        outcome("aalen", "days ~ t"), smf.ols("m ~ t + days", DATA).fit(), treat="t"
    ),
    "aliased": lambda: outcome("aalen", "days ~ t + I(1 - t)"),
    "times from zero up": lambda: outcome("aalen", "x ~ t"),
    "needs a term": lambda: outcome("aalen", "days ~ 1"),
    "event must be": lambda: aalen("days ~ t", DATA, event="school"),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(MediationError, match=message):
        REFUSALS[message]()
