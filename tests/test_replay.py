"""`replay` against R's own draws."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pymediate import MediationError, evalue, models
from pymediate.r import Stream, replay
from pymediate.r.replaying import poisson
from r_reference import reference
from r_reference.reference import RModel
from tests.r_scripts import Script, data, script

D = data()
TOLERANCE = 1e-6


def written(for_m, for_y, **arguments) -> Script:
    for_m, for_y = (RModel(m) if isinstance(m, str) else RModel(*m) for m in (for_m, for_y))
    mediator = for_m.formula.split()[0]
    return Script(for_m, for_y, 2014, {"treat": "t", "mediator": mediator, "sims": 12} | arguments)


def run(for_m="m ~ t + x", for_y="y ~ t + m + x", rows=D, **arguments):
    fits = (models.lm(fit, rows) if isinstance(fit, str) else fit for fit in (for_m, for_y))
    return replay(*fits, **{"treat": "t", "seed": 1, "sims": 20} | arguments)


def binary(response, values):
    rows = D.assign(m=values)
    return run(models.glm(f"{response} ~ t", rows, "binomial"), rows=rows)


@pytest.mark.parametrize(
    ("seed", "n", "means"),
    [
        (1, 10, [0.3, 4.0, 9.99]),
        (0, 2**15, [10.0, 10.5]),
        (-5, 2**15 + 1, [0.0, 2.0, 12.0, 45.0, 3e4]),
        (2**31 - 1, 3_000_000, [8.0, 8.0, 11.0]),
    ],
)
def test_the_stream_is_rs(r, seed, n, means):
    def ask():
        session = reference.session
        return session.R["oracle_stream"](seed, size, n, session.robjects.FloatVector(means))

    size, stream = 70_000, Stream(seed)
    ours = {
        "runif": stream.runif(size),
        "rnorm": stream.rnorm(size),
        "rbinom": stream.rbinom(np.linspace(0, 1, size)),
        "sample_int": stream.sample_int(n, size),
        "rpois": stream.rpois(np.resize(means, size)),
        "last": stream.runif(1),
    }
    for name, (total,) in r._answer(["stream", seed, n, means], ask).items():
        weights = np.cos(np.arange(len(ours[name])) + 1)
        assert ours[name] @ weights == pytest.approx(total, rel=1e-9), name


@given(st.integers(-(2**31) + 1, 2**31 - 1), st.integers(0, 60), st.floats(0.1, 40))
def test_the_stream_does_not_depend_on_how_it_is_cut(seed, cut, mean):
    whole, cut_up, means = Stream(seed), Stream(seed), mean * np.linspace(0.5, 2, 60)
    for draw in (Stream.rpois, lambda stream, part: stream.sample_int(37, len(part))):
        parts = [draw(cut_up, means[:cut]), draw(cut_up, means[cut:])]
        assert_array_equal(draw(whole, means), np.concatenate(parts))


@given(st.integers(0, 2**31 - 1), st.floats(10, 300), st.floats(1, 3))
def test_the_quick_walk_settles_each_poisson_draw_as_the_full_algorithm_does(seed, least, span):
    means = np.random.default_rng(seed).uniform(least, span * least, 400)
    uniforms, stream, at = Stream(seed).runif(2000), Stream(seed), 0
    for mean, found in zip(means, stream.rpois(means), strict=True):
        count, at = poisson._draw_one(mean, uniforms.data, at)
        assert found == count
    assert stream.runif(1) == uniforms[at]


@pytest.mark.parametrize("count", [-1, 2.5, "3", 10**12])
def test_the_stream_checks_how_many_are_asked_for(count):
    for draw in (Stream.runif, Stream.rnorm, lambda stream, size: stream.sample_int(5, size)):
        with pytest.raises(MediationError, match="whole number"):
            draw(Stream(1), count)


@pytest.mark.parametrize("number", [*range(9), *range(10, 20)])
def test_a_sweep_of_models_formulas_and_seeds(r, number):
    assert script(number).error(r) < TOLERANCE


def test_a_resample_on_which_rs_fit_diverges_is_refused():
    with pytest.raises(MediationError, match="diverges"):
        script(9).in_python()


WEIGHTED = (
    ("m_count ~ t + x", "poisson", "log", "w"),
    ("y_binary ~ t + m_count", "binomial", "logit", "w"),
)
SCRIPTS = {
    "weights and clusters": written(*WEIGHTED, cluster="school"),
    "weights and HC2": written(*WEIGHTED, robust_se="HC2"),
    "clusters in a bootstrap": written("m ~ t", "y ~ t * m", cluster="school", boot=True),
    "missing rows": written("m ~ t + gappy", "y ~ t * m + gappy"),
    "dropobs": written("m ~ t + x", "y ~ t * m + gappy", dropobs=True),
    "dropobs in a bootstrap": written("m ~ t + gappy", "y ~ t * m", dropobs=True, boot=True),
    "a logged mediator": written("log(m_size) ~ t", "y ~ t * log(m_size)"),
    "a factor mediator": written(("answer ~ t", "binomial", "logit"), "y ~ t * answer"),
    "three arms": written(
        "m ~ site", "y ~ site * m", treat="site", control_value="South", treat_value="north"
    ),
    "a fixed factor": written("m ~ t * kind", "y ~ t * m + kind", covariates={"kind": "a"}),
    "no intercept": written("m ~ 0 + x + site + t", "y ~ t * m + kind - 1"),
    "a four-way product": written("m ~ t * x * z * urban", "y ~ site:kind + t * m + site + kind"),
    "trials": written("m ~ t", ("cbind(y_count, m_count + 1) ~ t + m", "binomial", "logit")),
    "powers and nests": written("m ~ (t + x:z + age + w)^3", "y ~ t * m + (x + z) / (w + age)"),
    "a rare dummy": written(
        f"m ~ t + x + I(x > {D['x'].max() - 0.01:.3f})", "y ~ t * m", boot=True
    ),
    "several blocks": written(("m_many ~ t", "poisson", "log"), "y ~ t + m_many", sims=210),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_other_scripts(r, name):
    assert SCRIPTS[name].error(r) < TOLERANCE


@pytest.mark.parametrize("boot", [False, True])
def test_plain_statsmodels_fits_are_put_in_rs_columns(r, boot):
    terms = "x + site * z + grade + arm + kind"
    twin = written(
        (f"m_binary ~ {terms}", "binomial", "probit"),
        (f"answer ~ m_binary * arm + {terms}", "binomial", "logit"),
        treat="arm",
        boot=boot,
    )
    rows = D.assign(kind=D["kind"].cat.remove_unused_categories())
    fits = [
        smf.probit(twin.model_m.formula, rows).fit(disp=False),
        smf.glm(twin.model_y.formula, rows, family=sm.families.Binomial()).fit(),
    ]
    assert twin.error(r, fits) < TOLERANCE


def test_a_reference_level_is_rs_relevel(r):
    twin = written("m ~ t + relevel(factor(site), 'north')", "y ~ t * m")
    fits = [smf.ols("m ~ t + C(site, Treatment('north'))", D).fit(), smf.ols("y ~ t * m", D).fit()]
    assert max(twin.error(r), twin.error(r, fits)) < TOLERANCE


def test_the_comparison_notices_another_order_of_terms(r):
    twin = written("m ~ t + x", "y ~ t + m + x")
    assert twin.error(r, replace(twin, model_m=RModel("m ~ x + t")).fits()) > 1e-3


def test_a_numeric_treatment_contrasts_zero_with_one_as_in_r():
    result = run(rows=D.assign(t=2 * D["t"] + 1))
    assert (result.control_value, result.treat_value) == (0, 1)


def test_workers_change_nothing_and_the_result_pickles():
    first, second = (run(boot=True, sims=1700, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_allclose(first.draws, pickle.loads(pickle.dumps(second)).draws, rtol=0)
    assert "replayed" in str(first)


def test_the_labels_of_the_complete_rows_are_replayed():
    formulas, complete = ("m ~ t + gappy", "y ~ t + m + gappy"), D.dropna()
    found = run(*formulas, cluster=complete["school"].to_numpy())
    assert_allclose(found.draws, run(*formulas, complete, cluster="school").draws)
    assert_allclose(found.draws, run(*formulas, cluster="school", dropobs=True).draws)


def test_a_replayed_result_has_e_values():
    result = run()
    expected = np.exp(0.91 * result.d0 / D["y"].std())
    assert evalue(result).tidy()["estimate"][0] == pytest.approx(expected)


def test_the_scale_of_the_weights_is_refused_only_where_it_shows():
    def with_weights(scale, family):
        weights = scale * D["w"]
        model_y = models.glm("y_count ~ t + m", D, family, weights=weights)
        return run(models.lm("m ~ t", D, weights=weights), model_y, seed=stream, sims=200)

    stream = Stream(1)
    with pytest.raises(MediationError, match=r"mean weight.*mediate\(\)"):
        with_weights(100, "poisson")
    assert stream.runif(1) == Stream(1).runif(1)
    assert "mean weight" in " ".join(with_weights(1, "poisson").notes)
    assert "mean weight" not in " ".join(with_weights(100, "gaussian").notes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run(for_y="y ~ t + m + I(m^2)"), "observed values"),
        (lambda: run(for_y="y ~ t + m + I(t * m)"), "observed values"),
        (lambda: run(for_y="y ~ t + poly(m, 2)", boot=True), "cannot set 'm'"),
        (lambda: run("m ~ dose + I(dose^2)", "y ~ dose + m", treat="dose"), "observed values"),
        (lambda: run("m ~ t * I(x^2) + x", covariates={"x": 2}), "observed values"),
        (lambda: run("m ~ t + z + I(z > median(z))", boot=True), "afresh"),
        (lambda: run(for_y="y ~ t + m + I((m - mean(m))^2)", boot=True), "afresh"),
        (lambda: run("m ~ t + I(z > mean(z))", "y ~ t + m + z + gappy", dropobs=True), "afresh"),
        (lambda: run("m ~ t + gappy", "y ~ t + m + gappy", cluster="school"), "cluster labels"),
        (lambda: binary("factor(m)", D["m_binary"] + 1), "draws of 0 and 1"),
        (lambda: binary("m == 'yes'", D["answer"]), "draws of 0 and 1"),
        (lambda: run("log(m_size) ~ t", "y ~ t + m_size"), "takes its draws"),
        (lambda: run(smf.ols("m ~ t * C(site, Sum)", D).fit()), "default contrasts"),
        (lambda: run("m ~ t * grade", covariates={"grade": "mid"}), "ordered factor"),
        (lambda: run(for_y=models.glm("y_count ~ t + m + offset(z)", D, "poisson")), "offset"),
        (lambda: run(for_y=models.polr("rating ~ t + m", D)), "does not cover"),
        (lambda: run(models.glm("m_size ~ t", D, "Gamma"), "y ~ t + m_size"), "does not cover"),
    ],
)
def test_what_r_gets_wrong_or_is_not_covered_points_to_mediate(call, message):
    with pytest.raises(MediationError, match=rf"{message}.*mediate\(\)"):
        call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": 1.5}, "set.seed"),
        ({"seed": np.random.default_rng(1)}, "set.seed"),
        ({"seed": 2**31}, "set.seed"),
        ({"epsilon": 0}, "epsilon"),
        ({"for_y": "y ~ t + m + gappy"}, "different rows"),
        ({"for_m": smf.ols("m ~ t", D).fit(cov_type="HC1")}, "robust_se"),
        ({"rows": D.sample(600, replace=True, random_state=0), "sims": 10**6}, "limit"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(MediationError, match=message):
        run(**arguments)
