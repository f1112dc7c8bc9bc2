"""Chains of mediators, and interventional effects."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import special

from pymediate import MediationError, controlled_direct, four_way, mediate, models, table
from pymediate.engine.chains.linear import linear_chain_rung
from tests.several import KINDS, by_name, true_effects
from tests.support import assert_same, plug_in, problem_of

FITTERS = {kind: fit for kind, (_, fit) in KINDS.items()} | {"two-part": models.two_part}


def draw(kind, eta, noise):
    if kind == "two-part":
        return (noise[1] < 0.3 + eta) * np.exp(0.3 * eta + 0.4 * noise[0])
    return KINDS[kind][0](eta, noise[0])


class World:
    """t -> m0 -> m1 -> ..., each reading all before it, and then an outcome."""

    def __init__(self, kinds, n, seed=0):
        rng = np.random.default_rng(seed)
        self.kinds, self.x, self.t = kinds, rng.normal(size=n), rng.integers(2, size=n)
        self.noise, self.u = rng.normal(size=(2 * len(kinds) + 1, 2, n)), rng.uniform(size=n)

    def mediator(self, k, arm, earlier, copy=0):
        eta = 0.7 * arm + 0.3 * self.x + 0.25 * sum(earlier) * (1 - 0.4 * arm) - 0.2 * k
        return draw(self.kinds[k], eta, self.noise[2 * k + copy])

    def mediators(self, arms, copy=0):
        values = []
        for k, arm in enumerate(arms):
            values.append(self.mediator(k, arm, values, copy))
        return values

    def signal(self, t, values):
        return -0.8 + 0.4 * t + 0.3 * self.x + 0.4 * sum(values) + 0.2 * t * values[-1]

    def data(self):
        values = self.mediators([self.t] * len(self.kinds))
        signal = self.signal(self.t, values)
        columns = {"y": signal + self.noise[-1, 0], "yb": 1 * (self.u < special.expit(signal))}
        return pd.DataFrame(
            {"t": self.t, "x": self.x} | {f"m{k}": m for k, m in enumerate(values)} | columns
        )

    def fits(self, response):
        data, names = self.data(), [f"m{k}" for k in range(len(self.kinds))]
        fits = [
            FITTERS[kind](f"m{k} ~ x + t" + "".join(f" + t * {m}" for m in names[:k]), data)
            for k, kind in enumerate(self.kinds)
        ]
        formula = f"{response} ~ t + x + {' + '.join(names)} + t:{names[-1]}"
        return fits, (smf.ols if response == "y" else smf.logit)(formula, data).fit(disp=0)


def assert_recovers(result, truth):
    errors = (by_name(result) - truth) / by_name(result, "std_error")
    assert errors[truth.index].abs().max(skipna=False) < 3.5


def sequential(psi, size):
    effects = true_effects(psi, size).filter(regex=r"^[^\[]*$")
    for t in (0, 1):
        means = [psi(t, *[1 - t] * k, *[t] * (size - k)) for k in range(size + 1)]
        for k, step in enumerate(np.diff(means)):
            effects[f"d{t}[m{k}]"] = -step if t else step
    return effects


CHAINS = [
    ["normal", "normal"],
    ["normal", "probit"],
    ["logit", "normal"],
    ["ordered", "gamma"],
    ["two-part", "logit"],
    ["probit", "normal", "ordered"],
    ["normal"] * 4,
]


@pytest.mark.parametrize("response", ["y", "yb"])
@pytest.mark.parametrize("kinds", CHAINS, ids="-".join)
def test_a_chain_recovers_the_simulated_truth(kinds, response):
    world, mean = World(kinds, 100_000, seed=1), np.positive if response == "y" else special.expit
    truth = sequential(
        lambda t, *arms: mean(world.signal(t, world.mediators(arms))).mean(), len(kinds)
    )
    fits, outcome = World(kinds, 2000).fits(response)
    assert_recovers(mediate(fits[::-1], outcome, treat="t", method="delta"), truth)


@pytest.mark.parametrize("response", ["y", "yb"])
@pytest.mark.parametrize("kinds", CHAINS[:3], ids="-".join)
def test_interventional_and_controlled_effects_recover_the_truth(kinds, response):
    world, mean = World(kinds, 100_000, seed=1), np.positive if response == "y" else special.expit

    def psi(t, s):
        return mean(world.signal(t, [*world.mediators([t]), world.mediators([s, s], 1)[1]])).mean()

    (confounder, mediator), outcome = World(kinds, 2000).fits(response)
    result = mediate(mediator, outcome, treat="t", post_treatment=confounder, sims=200, rng=1)
    assert_recovers(result, true_effects(psi, 1).filter(regex=r"^[^\[]*$"))
    assert (len(result.tidy()), result.mediators, result.confounders) == (10, ("m1",), ("m0",))
    cde = controlled_direct(result, 1).tidy().iloc[0]
    fixed = [mean(world.signal(t, [*world.mediators([t]), 1])).mean() for t in (0, 1)]
    assert abs(cde["estimate"] - fixed[1] + fixed[0]) < 3.5 * cde["std_error"]


def linear_fits(data, outcome=smf.ols, response="y"):
    fits = [smf.ols(f, data).fit() for f in ("m0 ~ t + x", "m1 ~ t + m0 + x")]
    return fits, outcome(f"{response} ~ t + m0 + m1 + x", data).fit(disp=0)


DATA = World(["normal", "normal"], 300).data()


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_products_of_coefficients(scale):
    fitter = (smf.ols, "y") if scale == "difference" else (smf.poisson, "yb")
    (first, second), outcome = linear_fits(DATA, *fitter)
    a, b, c = first.params, second.params, outcome.params
    shown = np.positive if scale == "difference" else np.exp
    found = by_name(plug_in([second, first], outcome, scale=scale))
    expected = [a["t"] * (c["m0"] + b["m0"] * c["m1"]), b["t"] * c["m1"], c["t"]]
    np.testing.assert_allclose(found[["d0[m0]", "d1[m1]", "z0"]], shown(expected))
    result = plug_in(second, outcome, post_treatment=[first], scale=scale)
    expected = [(b["t"] + a["t"] * b["m0"]) * c["m1"], c["t"] + a["t"] * c["m0"]]
    np.testing.assert_allclose([result.d1, result.z0], shown(expected))


def test_nodes_agree_with_the_closed_form():
    """A term that is a straight line only within the data keeps the closed form out."""
    fits, outcome = linear_fits(DATA, smf.logit, "yb")
    bent = [fits[0], smf.ols("m1 ~ t + np.clip(m0, -9, 9) + x", DATA).fit()]
    for options in ({"boot": True}, {}):
        assert_same(
            *(mediate(f, outcome, treat="t", sims=200, rng=1, **options) for f in (fits, bent)),
            0.01,
        )


def test_the_joint_effect_needs_no_order():
    (first, second), outcome = linear_fits(DATA, smf.probit, "yb")
    chained, parallel = (
        plug_in([first, m], outcome) for m in (second, smf.ols("m1 ~ t + x", DATA).fit())
    )
    assert chained.d0 == pytest.approx(parallel.d0, rel=1e-3)
    assert "ACME, m1 but not m0" in str(chained)


def test_a_parallel_mediator_beside_a_chain_keeps_its_correlation():
    data = DATA.assign(m2=DATA.m0 + np.random.default_rng(5).normal(size=300))
    outcome = smf.probit("yb ~ t + m0 + m1 + m2 + x", data).fit(disp=0)
    first, second, third = (smf.ols(f"{m} ~ t + x", data).fit() for m in ("m0", "m1", "m2"))
    chained = plug_in([first, smf.ols("m1 ~ t + m0 + x", data).fit(), third], outcome)
    assert chained.d0 == pytest.approx(plug_in([first, second, third], outcome).d0, rel=2e-3)
    assert chained.correlation.loc["m0", "m1"] == pytest.approx(0, abs=1e-12)
    bent = smf.ols("m1 ~ t + I(m0**2) + x", data).fit()
    with pytest.raises(MediationError, match="others are parallel"):
        plug_in([first, bent, third], outcome)


@given(st.integers(0, 10**6), st.sampled_from(["difference", "odds_ratio"]))
def test_the_split_adds_up(seed, scale):
    draws = mediate(
        *World(["probit", "logit", "normal"], 250, seed).fits("yb"),
        treat="t",
        sims=10,
        scale=scale,
        rng=1,
    ).draws
    draws = draws.filter(regex="^d") if scale == "difference" else np.log(draws.filter(regex="^d"))
    for arm in ("d0", "d1", "d_avg"):
        np.testing.assert_allclose(draws.filter(like=f"{arm}[").sum(axis=1), draws[arm], atol=1e-12)


def test_impossible_orders_are_named():
    (first, second), outcome = linear_fits(DATA)
    with pytest.raises(MediationError, match="cycle: 'm0' -> 'm1' -> 'm0'"):
        mediate([smf.ols("m0 ~ t + m1", DATA).fit(), second], outcome, treat="t")
    with pytest.raises(MediationError, match="confounder 'm1' has the mediator 'm0'"):
        mediate(first, outcome, treat="t", post_treatment=second)
    with pytest.raises(MediationError, match="too long"):
        mediate(*World(["normal"] * 3 + ["probit"], 200).fits("yb"), treat="t")


def test_a_log_response_parts_the_arms():
    data = DATA.assign(m1=np.exp(0.3 * DATA.m1))
    first, second, outcome = (
        smf.ols(f, data).fit() for f in ("m0 ~ t", "np.log(m1) ~ t + m0", "y ~ t + m0 + m1")
    )
    (a0, a1), (b0, b1, b2), (_, _, c1, c2) = first.params, second.params, outcome.params
    variance = second.scale + b2**2 * first.scale

    def psi(_, s0, s1):
        m0 = a0 + a1 * s0
        return c1 * m0 + c2 * np.exp(b0 + b1 * s1 + b2 * m0 + variance / 2)

    expected = sequential(psi, 2).filter(like="[")
    found = by_name(mediate([first, second], outcome, treat="t", method="delta"))
    np.testing.assert_allclose(found[expected.index], expected, rtol=1e-4)


def test_a_confounder_that_the_mediators_model_leaves_out():
    data = World(["logit", "logit"], 400).data()
    confounder, mediator, outcome = (
        smf.logit(f, data).fit(disp=0) for f in ("m0 ~ t", "m1 ~ t", "yb ~ t + m0 * m1")
    )
    shares, cells = data.groupby("t").mean(), pd.DataFrame({"m0": [0, 0, 1, 1], "m1": [0, 1, 0, 1]})

    def psi(t, s):
        chances = np.kron(*([1 - p, p] for p in (shares.m0[t], shares.m1[s])))
        return chances @ outcome.predict(cells.assign(t=t))

    result = mediate(mediator, outcome, treat="t", post_treatment=confounder, method="delta")
    assert [result.d1, result.z0] == pytest.approx([psi(1, 1) - psi(1, 0), psi(1, 0) - psi(0, 0)])


@pytest.mark.parametrize("held", ["m0", "m1", "m3"])
def test_holding_one_of_a_long_chain_with_a_correlated_mediator(held):
    data, names = World(["normal"] * 4, 300).data(), ["m0", "m1", "m2", "m3"]
    fits = [smf.ols(f, data).fit() for f in ("m0 ~ t", "m1 ~ t + m0", "m2 ~ t", "m3 ~ t + m1")]
    outcome = smf.probit("yb ~ t + m0 + m1 + m2 + m3", data).fit(disp=0)
    result = mediate(fits, outcome, treat="t", method="delta")
    # The mediators solve m = intercepts + slopes @ m + errors, in which a held one is a constant.
    terms = pd.DataFrame([fit.params for fit in fits], names).reindex(columns=outcome.params.index)
    terms, deviations = terms.fillna(0), pd.Series([fit.scale**0.5 for fit in fits], names)
    terms.loc[held], terms.loc[held, "Intercept"], deviations[held] = 0, 0.5, 0
    reach = outcome.params[names] @ np.linalg.inv(np.eye(4) - terms[names])
    spread = np.sqrt(1 + (reach * deviations) @ result.correlation @ (reach * deviations))
    control, change = (outcome.params[c] + reach @ terms[c] for c in ("Intercept", "t"))
    expected = special.ndtr((control + change) / spread) - special.ndtr(control / spread)
    assert controlled_direct(result, {held: 0.5}).tidy()["estimate"][0] == pytest.approx(expected)
    values = dict.fromkeys(names, 0.5)
    expected = np.diff([outcome.predict(data.assign(t=t, **values)).mean() for t in (0, 1)]).item()
    assert four_way(result, values).tidy()["estimate"][0] == pytest.approx(expected)


def test_later_mediators_are_named_by_what_they_leave_out():
    result = plug_in(*linear_fits(DATA))
    assert {"ACME", "ACME, m0", "ACME, m1 but not m0"} <= set(table(result, "frame").index)
    ax = result.plot(Figure().subplots())
    assert "ACME: m1 but not m0" in [label.get_text() for label in ax.get_yticklabels()]


def test_the_delta_method_asks_no_more_of_the_nodes_than_the_draws_do():
    (first, second), _ = linear_fits(DATA)
    outcome = smf.ols("y ~ t + m0 * m1 + x", DATA).fit()
    linearized = mediate(second, outcome, treat="t", post_treatment=first, method="delta")
    assert linearized.d0 == pytest.approx(
        plug_in(second, outcome, post_treatment=first).d0, rel=1e-3
    )


@pytest.mark.parametrize("second", [smf.ols, smf.probit, smf.logit])
def test_averaging_early_equals_averaging_the_rows(second):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.integers(2, size=200), "x": rng.normal(size=200)})
    data["a"] = data.t + data.x + rng.normal(size=200)
    data["b"] = 1 * (data.a + rng.logistic(size=200) > 0) + (second == smf.ols) * data.x**2
    data["y"] = data.a + data.t * data.b + rng.normal(size=200)
    fits = [smf.ols("a ~ t + x", data).fit(), second("b ~ t + a + x", data).fit(disp=0)]
    problem = problem_of(fits, smf.ols("y ~ t * b + a + x", data).fit()).problem
    draws = problem.params + 0.01 * rng.normal(size=(400, len(problem.params)))
    integrand = linear_chain_rung(problem).prepare(np.arange(200), draws)(8)
    by_row = np.stack(list(integrand.values(draws)), axis=-1)
    for weights in (rng.random(200), rng.random((400, 200))):
        expected = (by_row * weights[..., None]).sum(axis=1)
        assert integrand.total(draws, weights)[:, 0] == pytest.approx(expected, rel=1e-9)
