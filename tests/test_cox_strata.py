"""Stratified Cox outcomes, against survival and against one baseline at a time."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pymediate import MediationError, mediate
from r_reference.reference import RModel
from tests.support import assert_same, brute_force, estimates, plug_in, problem_of, standard_errors
from tests.test_hazards import AT, DATA, adapted, cox, mediator, slow_baseline, slow_outcome

CROSSED = DATA["g"] + DATA["t"].astype(str)


def binary_mediator(data=DATA):
    return smf.logit("mb ~ t + x", data).fit(disp=0)


def predictions(model, params, rows=slice(8)):
    width, count = model.design.matrix.shape[1], model.n_indices or 1
    coefficients = params[:, : width * count].reshape(len(params), count, width).swapaxes(0, 1)
    eta = coefficients @ model.design.matrix[rows].T
    eta[0] += model.offset[rows]
    return model.link.bind(params[:, width * count :]).mean(eta if count > 1 else eta[0])


def delta_errors(model, kind, sample):
    root = model.covariance_root(kind, sample)
    ahead, behind = (predictions(model, model.params + step * root.T) for step in (1e-4, -1e-4))
    return np.linalg.norm(ahead - behind, axis=0) / 2e-4


def slow_predictor(fit, at):
    """Predicts from each stratum of `g` on its own."""
    model, curves = fit.model, {}
    for label in np.unique(model.strata):
        names, own = ("exog", "endog", "status"), model.strata == label
        part = SimpleNamespace(offset=None, entry=None, ties=model.ties)
        vars(part).update({name: getattr(model, name)[own] for name in names})
        curves[label] = slow_baseline(SimpleNamespace(model=part), fit.params)[:2]

    def predict(rows):
        eta = (
            np.column_stack([rows.eval(n.replace(":", "*")) for n in model.exog_names]) @ fit.params
        )
        means = np.empty(len(rows))
        for label, curve in curves.items():
            own = (rows["g"] == label).to_numpy()
            means[own] = slow_outcome(eta[own], *curve, **at)
        return means

    return predict


@pytest.mark.parametrize(
    ("terms", "by", "strata", "ties"),
    [
        ("t * mb + x", "g", "g", "efron"),
        ("t + mb + x", "g", "g", "breslow"),
        ("mb + x + I(t * mb)", "t", "t", "efron"),
        ("t + x", "mb", "mb", "efron"),
        ("mb + x", "g, t", CROSSED, "efron"),
    ],
    ids=["covariate", "breslow", "treatment", "mediator", "crossed"],
)
def test_strata_match_coxph_and_survfit(r, terms, by, strata, ties):
    formula = f"Surv(entry, days, event) ~ offset(off) + {terms} + strata({by})"
    answer = r.about("hazards_strata", "hazards", RModel(formula, "coxph", ties), 25)
    fit = cox(f"days ~ {terms}", ties=ties, strata=strata, offset="off", entry="entry")
    for quantity, at in AT.items():
        result = plug_in(binary_mediator(), fit, **at)
        np.testing.assert_allclose(estimates(result), answer[quantity], rtol=1e-4)
    setup = problem_of(binary_mediator(), fit, **AT["survival"])
    model, sample, width = setup.problem.outcome, setup.uncertainty.sample, len(fit.params)
    np.testing.assert_allclose(model.params[:width], answer["coefficients"], rtol=1e-6)
    for kind in ("model", "HC0"):
        root = model.covariance_root(kind, sample)[:width]
        np.testing.assert_allclose((root @ root.T).ravel(), answer[kind], rtol=1e-6)
    errors = delta_errors(model, "model", sample)[:5]
    np.testing.assert_allclose(errors, answer["survival_se"], rtol=1e-6)


@pytest.mark.parametrize("quantity", AT)
@pytest.mark.parametrize(
    ("fit_m", "terms", "fixed"),
    [
        (smf.ols, "t * m + x", {}),
        (smf.ols, "t + m * x", {"g": "b"}),
        (smf.poisson, "t + m + x", {}),
    ],
)
def test_effects_match_a_sum_over_the_mediator(quantity, fit_m, terms, fixed):
    # The stratum "c" has no event by the time.
    data = DATA.assign(event=DATA["event"] * ((DATA["g"] != "c") | (DATA["days"] > 25)))
    if fit_m is smf.poisson:
        data["m"] = data["m"].clip(0).round()
    model_m, fit = fit_m("m ~ t + x", data).fit(disp=0), cox(f"days ~ {terms}", data, strata="g")
    predict = slow_predictor(fit, AT[quantity])
    expected = brute_force(model_m, fit, data, "m", predict=predict, **fixed)
    result = plug_in(model_m, fit, covariates=fixed, **AT[quantity])
    assert (np.abs(estimates(result) - expected) < 0.003 * standard_errors(result)).all()
    assert "in the stratum 'c' (events by then: 0" in " ".join(result.notes)


@pytest.mark.parametrize("quantity", AT)
def test_resamples_and_robust_errors_cover_every_baseline(quantity):
    model, sample = adapted(cox(ties="breslow", strata="g"), **AT[quantity])
    refits, _ = model.refitter()(1 + 0.01 * np.vstack([np.eye(300), -np.eye(300)]))
    ahead, behind = np.split(predictions(model, refits), 2)
    errors = delta_errors(model, "HC0", sample)
    np.testing.assert_allclose(errors, np.linalg.norm(ahead - behind, axis=0) / 0.02, rtol=1e-3)
    counts = np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 3)
    model, _ = adapted(cox(strata="g"), **AT[quantity])
    for found, row in zip(predictions(model, model.refitter()(counts)[0]), counts, strict=True):
        refit = cox(data=DATA.loc[DATA.index.repeat(row)], strata="g")
        assert (
            np.abs(found - slow_predictor(refit, AT[quantity])(DATA[:8])) < 0.002 * errors
        ).all()


@pytest.mark.parametrize("quantity", AT)
@pytest.mark.parametrize(("terms", "strata"), [("t + m + x", "g"), ("m + x", "t")])
def test_the_methods_agree_on_the_standard_errors(quantity, terms, strata):
    fits = mediator(), cox(f"days ~ {terms}", strata=strata)
    drawn = mediate(*fits, treat="t", rng=0, robust_se=True, **AT[quantity])
    resampled = plug_in(*fits, sims=600, boot_ci_type="bca", **AT[quantity])
    np.testing.assert_allclose(standard_errors(drawn), standard_errors(resampled), rtol=0.15)
    assert resampled.n_failed == 0


@pytest.mark.parametrize("boot", [False, True])
def test_missing_rows_text_and_stored_crossings_change_nothing(boot):
    options = {"treat": "t", "sims": 60, "rng": 0, "boot": boot} | AT["rmst"]
    clean = DATA[(DATA["g"] != "c") & (DATA.index >= 10)]
    expected = mediate(
        mediator(clean), cox("days ~ m + x", clean, strata=CROSSED[clean.index]), **options
    )
    messy = DATA.assign(t=DATA["t"].map({0: "no", 1: "yes"}), cell=CROSSED.astype("category"))
    messy.loc[:9, "days"] = np.nan
    fits = mediator(messy[messy["g"] != "c"]), cox("days ~ m + x", messy, strata="cell")
    found = mediate(*fits, dropobs=True, **options)
    assert_same(expected, found, 1e-3)


def test_strata_that_group_a_discrete_mediator_follow_it():
    data = DATA.assign(m=pd.qcut(DATA["m"], 4, labels=False), g=lambda d: 1 * (d["m"] > 1))
    model_m, fit = smf.mnlogit("m ~ t + x", data).fit(disp=0), cox(data=data, strata="g")
    predict = slow_predictor(fit, AT["rmst"])
    means = np.array([predict(data.assign(t=1, m=m, g=1 * (m > 1))) for m in range(4)]).T
    shares = model_m.predict(data.assign(t=1)) - model_m.predict(data.assign(t=0))
    expected = (means * shares.to_numpy()).sum(axis=1).mean()
    assert plug_in(model_m, fit, **AT["rmst"]).d1 == pytest.approx(expected, rel=1e-4)


def run(fit, model_m=None, **arguments):
    return mediate(model_m or mediator(), fit, treat="t", sims=50, **AT["survival"] | arguments)


COUNTS = DATA.assign(m=DATA["m"].clip(0, 2).round())
LATE = DATA[(DATA["g"] != "a") | (DATA["days"] > 30)].assign(entry=lambda d: 26 * (d["g"] == "a"))
REFUSALS = {
    "follow-up in the stratum": lambda: run(cox(strata="school"), time=60),
    "too few to draw": lambda: run(cox(strata="school"), time=10),
    "At most 100": lambda: run(cox(strata=np.arange(300) // 2)),
    "computed from 'm'": lambda: run(cox(strata=DATA["m"] > 0)),
    "not in its data": lambda: run(cox("days ~ m + t:m", strata=DATA["t"] + DATA.index % 2 * 2)),
    "undefined": lambda: run(
        cox("days ~ m + t:m", DATA.assign(s=DATA["t"] + DATA.index % 2 * 2), strata="s")
    ),
    "aliased": lambda: run(cox("days ~ t + m + I(1 * (g == 'a'))", strata="g")),
    "stratum 'a' enters": lambda: run(cox(data=LATE, strata="g", entry="entry"), mediator(LATE)),
    "singles out|categories": lambda: run(
        cox("days ~ t + x", COUNTS, strata="m"), mediator(COUNTS)
    ),
    "puts 4.7% of its probability": lambda: run(
        cox("days ~ t + x", COUNTS, strata="m"), smf.poisson("m ~ t", COUNTS).fit(disp=0)
    ),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(MediationError, match=message):
        REFUSALS[message]()
