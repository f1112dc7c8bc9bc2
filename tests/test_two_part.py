"""Two-part models against R's fits, Schultzberg's (2016) equations and numerical integrals."""

import pickle
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymediate import MediationError, logpos, mediate, mediate_two_part, positive
from pymediate.engine.rungs import choose_rung
from pymediate.models import two_part
from r_reference.reference import RModel, data
from tests.several import by_name
from tests.support import assert_same, contrast, estimates, plug_in, problem_of, standard_errors

GROUPS = "positive(m) + logpos(m) + logpos(m):t"
BOTH = {"treat": "t", "mediator": "m", "outcome": "y", "two_part": ("mediator", "outcome")}


def simulate(n=500, seed=0):
    rng = np.random.default_rng(seed)
    t, x, noise = rng.integers(2, size=n), rng.normal(size=n), rng.normal(size=(5, n))
    m = (noise[0] < 0.2 + 0.5 * t + 0.2 * x) * np.exp(0.3 + 0.4 * t + 0.2 * x + 0.6 * noise[1])
    signal = 0.3 * t + 0.4 * positive(m) + 0.4 * logpos(m) + 0.2 * x
    y = (noise[2] < signal - 0.2) * np.exp(signal + 0.5 * noise[3])
    return pd.DataFrame({"t": t, "x": x, "m": m, "y": y, "z": signal + noise[4]}).assign(
        w=rng.uniform(0.3, 3, n), school=np.arange(n) % 50
    )


DATA = simulate()


@pytest.mark.parametrize("weights", ["", "w"])
@pytest.mark.parametrize(
    ("link", "dist"), [("probit", "lognormal"), ("logit", "normal"), ("probit", "gamma")]
)
def test_each_part_equals_rs(r, link, dist, weights):
    amount = ("log(m)" if dist == "lognormal" else "m") + " ~ t * x"
    zero = RModel("I(m > 0) ~ t + w", "binomial", link, weights)
    answer = r.about("oracle_two_part", "two_part", zero, amount, dist, bool(weights))
    fit = two_part(
        "m ~ t * x",
        data("two_part"),
        zero_formula="~ t + w",
        link=link,
        dist=dist,
        weights=weights or None,
    )
    np.testing.assert_allclose(fit.params[:-1], answer["coefficients"], rtol=1e-6)
    np.testing.assert_allclose(fit.bse[:-1], answer["errors"], rtol=1e-6)
    np.testing.assert_allclose([*fit.zero.params, *fit.amount.params], fit.params[:-1], rtol=1e-5)


def test_the_check_values():
    problem = problem_of(two_part("m ~ t", DATA), two_part(f"y ~ t + {GROUPS}", DATA)).problem
    assert problem.outcome.design.column_names == ("Intercept", "t", *GROUPS.split(" + "))
    mediator = [0.3, 0.4, 0.2, 0.5, np.log(0.8**2)]
    amount, zero = [0.1, 0.3, 0.5 - 0.1, 0.4, 0.1], [-0.2, 0.2, 0.3 + 0.2, 0.5, -0.1]
    params = np.array([*mediator, *amount, *zero, np.log(0.6**2)])
    rung = choose_rung(problem)
    assert rung.ladder == (1,)
    means = rung.prepare(np.arange(1), params[None])(1).by_row(params)[0, 0, :4]
    np.testing.assert_allclose(means, [1.189812, 1.728700, 1.855741, 2.719937], atol=1e-6, rtol=0)


def test_equations_13_to_17():
    rows, (x0, x1), c = DATA.assign(t=DATA.t + DATA.w / 3), (0.4, 1.7), 0.5
    options = {
        "covariates": {"x": c},
        "control_value": x0,
        "treat_value": x1,
        "boot": True,
        "sims": 5,
    }
    result = mediate_two_part(rows, treat="t", mediator="m", outcome="z", adjust=["x"], **options)
    rows["off"], rows["logged"] = 1 * (rows.m > 0), np.log(rows.m.where(rows.m > 0, 1))
    kappa = smf.probit("off ~ t + x", rows).fit(disp=0).params
    gamma = smf.ols("logged ~ t + x", rows[rows.m > 0]).fit().params
    beta = smf.ols("z ~ t + x + off + logged + logged:t", rows).fit().params
    (p0, mu0), (p1, mu1) = ((special.ndtr(kappa @ [1, x, c]), gamma @ [1, x, c]) for x in (x0, x1))
    gap, b1, b2, b3 = beta[["off", "logged", "t", "logged:t"]]
    expected = {
        "TNIE": gap * (p1 - p0) + (b1 + b3 * x1) * (p1 * mu1 - p0 * mu0),
        "PNDE": b2 * (x1 - x0) + p0 * mu0 * b3 * (x1 - x0),
        "PNIE": gap * (p1 - p0) + (b1 + b3 * x0) * (p1 * mu1 - p0 * mu0),
        "TNDE": b2 * (x1 - x0) + p1 * mu1 * b3 * (x1 - x0),
        "TE": b2 * (x1 - x0)
        + gap * (p1 - p0)
        + (b1 + b3 * x1) * p1 * mu1
        - (b1 + b3 * x0) * p0 * mu0,
    }
    found = result.tidy().set_index("estimand")["estimate"]
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)
    assert (result.pnie, result.tnde) == (result.d0, result.z1)
    through_zero = (p1 - p0) * (gap + (b1 + b3 * x0) * (mu0 + mu1) / 2)
    parts = result.tidy(by="part").query("effect == 'acme' & arm == 'control'").set_index("part")
    assert parts.loc["zero", "estimate"] == pytest.approx(through_zero, rel=1e-6)


def amounts(fit, rows, dist):
    """Return quadrature points for the amount, by row, and their weights."""
    points, weights = special.roots_hermitenorm(24)
    eta, variance = (
        np.asarray(fit.amount.predict(np.c_[np.ones(len(rows)), rows.t, rows.x]))[:, None],
        fit.amount.scale,
    )
    if dist == "gamma":
        shape = 1 / np.exp(fit.params.iloc[-1])
        return stats.gamma.ppf(
            special.ndtr(points.clip(-8, 8)), shape
        ) * eta / shape, weights / weights.sum()
    normal = eta + variance**0.5 * points
    return np.exp(normal) if dist == "lognormal" else normal, weights / weights.sum()


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("outcome_dist", ["lognormal", "normal", "gamma"])
@pytest.mark.parametrize(
    ("dist", "term"), [("lognormal", "logpos(m)"), ("normal", "m"), ("gamma", "logpos(m)")]
)
def test_every_pair_of_parts_against_an_integral(dist, term, outcome_dist, link):
    """A normal amount counts as off the limit even where it strays past it."""
    rows = DATA[:200].assign(off=lambda d: positive(d.m))
    model_m = two_part("m ~ t + x", rows, dist=dist, link=link)
    model_y, twin = (
        two_part(
            f"y ~ t * {term} + {off} + x",
            rows,
            zero_formula=f"t + {off} + {term}",
            dist=outcome_dist,
            link=link,
        )
        for off in ("I(m > 0)", "off")
    )

    def psi(t, s):
        chance, (values, weights) = (
            model_m.predict(rows.assign(t=s), "prob"),
            amounts(model_m, rows.assign(t=s), dist),
        )
        long = (
            rows.loc[rows.index.repeat(24)]
            .reset_index(drop=True)
            .assign(t=t, m=values.ravel(), off=1)
        )
        beyond = twin.predict(long).to_numpy().reshape(-1, 24) @ weights
        return np.mean(
            chance * beyond + (1 - chance) * twin.predict(rows.assign(t=t, m=0.0, off=0))
        )

    expected = contrast([[psi(t, s) for s in (0, 1)] for t in (0, 1)])
    result = plug_in(model_m, model_y)
    assert np.abs((estimates(result) - expected) / standard_errors(result)).max() < 2e-3


@given(
    st.integers(0, 10**6), st.floats(-50, 50), st.sampled_from(["lower", "upper"]), st.booleans()
)
def test_parts_add_up_and_the_limit_can_be_anywhere(seed, limit, side, free_slopes):
    rows, sign = simulate(300, seed), 1 if side == "lower" else -1
    options = BOTH | {"adjust": "x", "free_slopes": free_slopes, "boot": True, "sims": 5, "rng": 1}
    plain = mediate_two_part(rows, **options).draws
    moved = rows.assign(m=limit + sign * rows.m, y=limit + sign * rows.y)
    draws = mediate_two_part(moved, limit=limit, side=side, **options).draws
    np.testing.assert_allclose(draws["d1[zero]"] + draws["d1[amount]"], draws["d1"], atol=1e-12)
    np.testing.assert_allclose(
        sign * draws[["d0[zero]", "tau"]], plain[["d0[zero]", "tau"]], rtol=1e-4
    )


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "school"}], ids=str)
def test_draws_and_resamples_have_the_same_spread(options):
    """Each school moves both parts, so under clustering their estimates are correlated."""
    rows = simulate(3000)
    if "cluster" in options:
        rows = rows.sort_values(["t", "m"]).assign(school=np.arange(3000) // 15)
    fits = [two_part(f, rows, **options) for f in ("m ~ t + x", f"y ~ t + x + {GROUPS}")]
    spreads = [standard_errors(mediate(*fits, treat="t", boot=b, sims=600, rng=1)) for b in (0, 1)]
    np.testing.assert_allclose(*spreads, rtol=0.15)


def test_among_several_mediators_with_a_ceiling():
    rng = np.random.default_rng(0)
    e, t = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 6000).T, rng.integers(2, size=6000)

    def mediators(s):
        at_limit = special.ndtr(-0.3 - 0.5 * s)
        level = ((special.ndtr(e[0]) - at_limit) / (1 - at_limit)).clip(0)
        return 10 - np.exp(0.3 * s + 0.5 * special.ndtri(level)), s + e[1]

    def risk(a, b):
        return special.expit(-1 + (a < 10) + 0.5 * (10 - a) + 0.8 * b)

    rows = pd.DataFrame(dict(zip("ab", mediators(t), strict=True))).assign(t=t)
    rows["y"] = rng.binomial(1, risk(rows.a, rows.b))
    fits = [two_part("a ~ t", rows, limit=10, side="upper"), smf.ols("b ~ t", rows).fit()]
    result = plug_in(fits, smf.logit("y ~ t + I(a < 10) + a + b", rows).fit(disp=0))
    truth = np.mean(risk(mediators(1)[0], mediators(0)[1]) - risk(*mediators(0)))
    assert result.correlation.loc["a", "b"] == pytest.approx(-0.6, abs=0.03)
    assert abs(by_name(result)["d0[a]"] - truth) < 3 * by_name(result, "std_error")["d0[a]"]


def test_untidy_data_gives_the_same_result():
    options = {"adjust": ["x"], "boot": True, "sims": 30, "rng": 1}
    gaps = DATA.assign(x=DATA.x.mask(DATA.index % 10 == 0), y=DATA.y.mask(DATA.index % 13 == 0))
    expected = mediate_two_part(gaps.dropna(), **BOTH, **options)
    names = {"m": "drinks a day", "y": "it's $", "t": "class", "z": "positive"}
    untidy = gaps.assign(t=gaps.t.map({0: "no", 1: "Yes"})).rename(columns=names)
    roles = BOTH | {"treat": "class", "mediator": names["m"], "outcome": names["y"]}
    for frame in (
        untidy.set_axis(untidy.index // 2),
        pl.from_pandas(untidy),
        untidy.dropna().convert_dtypes(),
    ):
        assert_same(mediate_two_part(frame, **roles, **options), expected, 1e-3)


def test_each_formula_loses_the_rows_that_the_other_lacks():
    gaps = DATA.assign(x=DATA.x.mask(DATA.index % 10 == 0), z=DATA.z.mask(DATA.index % 7 == 0))
    fits = [
        two_part("m ~ x", d, zero_formula="m ~ z", weights="w", cluster="school")
        for d in (gaps, gaps.dropna())
    ]
    pd.testing.assert_frame_equal(*(fit.tidy() for fit in fits))
    assert fits[0].predict(gaps).isna().sum() == len(gaps) - fits[0].nobs


def test_summaries_and_plots():
    result = mediate_two_part(DATA, **BOTH, sims=50, rng=1)
    assert "ACME (control) [PNIE]" in str(result)
    assert "crossing zero" in str(pickle.loads(pickle.dumps(result)))
    assert (len(result.tidy()), len(result.plot(by="part").get_yticks())) == (10, 5)
    assert "amount:t" in str(result.model_m)
    residuals = [
        two_part("m ~ t + x", DATA, dist=d).plot()[1].lines[0].get_xydata()
        for d in ("lognormal", "normal")
    ]
    fitting, misfitting = (np.abs(np.diff(points)).max() for points in residuals)
    assert fitting < 0.8 < 1.5 < misfitting
    plt.close("all")


@pytest.mark.parametrize(
    ("column", "arguments", "message"),
    [
        (DATA.m.replace(0, -9), {}, "past the floor of 0, as far as -9"),
        (DATA.m, {"side": "upper", "limit": 3}, "past the ceiling of 3"),
        (DATA.m + 1, {}, "no zeros.*ordinary model"),
        (DATA.w * (DATA.index > 1), {}, "too few zeros"),
        (DATA.w * (DATA.index < 4), {}, "too few positive"),
        (1.0 * (DATA.m > 0), {}, "too few positive"),
        (DATA.m * DATA.t, {}, "separation"),
        (DATA.m + DATA.t * DATA.w, {}, "separation"),
        (DATA.w * (DATA.x > 0), {}, "separation"),
        (DATA.m, {"dist": "log-norml"}, "Did you mean 'lognormal'"),
        (DATA.m, {"limit": None}, "one finite number"),
        (DATA.m, {"cluster": "nowhere"}, "not a column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_to_the_fitter(column, arguments, message):
    with pytest.raises(MediationError, match=message):
        two_part("m ~ t + x", DATA.assign(m=column), **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"two_part": ()}, "or both"),
        ({"two_part": "treatment"}, "not supported"),
        ({"adjust": ["m"]}, "two roles"),
        ({"mediator": "M"}, "Did you mean 'm'"),
        ({"adjust": "x + nowhere"}, "nowhere"),
        ({"dist": {"m": "gamma"}}, "a key of dist"),
    ],
)
def test_bad_input_to_the_one_call(arguments, message):
    with pytest.raises(MediationError, match=message):
        mediate_two_part(DATA, **BOTH | arguments)


def test_the_vignette(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parent.parent / "vignettes" / "two_part.py"))["main"](1)
    plt.close("all")
    assert "coverage" in capsys.readouterr().out
    assert (tmp_path / "two_part.png").exists()


@pytest.mark.parametrize("terms", ["off + logpos(m)", "C(off) + logpos(m)", "positive(m) + logged"])
def test_a_stored_indicator_or_log_is_refused(terms):
    rows = DATA.assign(off=DATA.m > 0, logged=logpos(DATA.m))
    with pytest.raises(MediationError, match="was computed from 'm'"):
        mediate(two_part("m ~ t", rows), smf.ols(f"z ~ t + {terms}", rows).fit(), treat="t")


def test_a_stored_threshold_of_a_count_is_refused():
    rows = DATA.assign(m=np.round(DATA.m), many=lambda d: 1 * (d.m > 2))
    with pytest.raises(MediationError, match="was computed from 'm'"):
        mediate(
            smf.poisson("m ~ t", rows).fit(disp=0),
            smf.ols("z ~ t + m + many", rows).fit(),
            treat="t",
        )


def test_a_normal_amount_refuses_an_indicator_inside_another_factor():
    model_y = smf.ols("z ~ t + m + I(m > 0) + I((m > 0) * t)", DATA).fit()
    with pytest.raises(MediationError, match="factor of its own"):
        mediate(two_part("m ~ t", DATA, dist="normal"), model_y, treat="t")
