"""crosscheck() with R running, and the manual's examples that need R."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pymediate import EstimationError, mediate, models
from pymediate.engine.affine import NormalPredictor
from pymediate.r import crosscheck, from_r, to_r
from r_reference import session
from tests.support import linear_pair, simulate

PAGE = (Path(__file__).parent.parent / "docs" / "r-bridge.md").read_text("utf-8")
D = simulate(150).assign(
    grade=lambda d: pd.cut(d.y, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"]),
    rank=lambda d: pd.cut(d.m, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"]),
    keen=lambda d: np.where(d.mb, "Yes", "no"),
    time=lambda d: np.exp(d.y / 2),
    seen=lambda d: d.w < 2.4,
    z=lambda d: d.w.mask(d.index % 17 == 0),
    copies=lambda d: 1 + d.school % 3,
    block=lambda d: d.index % 15,
    mg=lambda d: d.m + np.sin(d.block),
    tb=lambda d: d.block % 2,
    shared=lambda d: d.tb + np.sin(3 * d.block),
    yg=lambda d: d.y + d.mg + np.cos(d.block),
)


def ols(formula):
    return smf.ols(formula, D).fit()


def glm(formula, family, link=None, **options):
    link = link and getattr(sm.families.links, link)()
    return smf.glm(formula, D, family=getattr(sm.families, family)(link), **options).fit()


def ordered(formula):
    return OrderedModel.from_formula(formula, D, distr="logit").fit(method="bfgs", disp=0)


def mixed(formula):
    return smf.mixedlm(formula, D, groups="block").fit()


def gam(formula, smoothed, family="Gaussian"):
    smoother = BSplines(D[smoothed], df=[6] * len(smoothed), degree=[3] * len(smoothed))
    options = {"alpha": [2.0] * len(smoothed), "family": getattr(sm.families, family)()}
    return GLMGam.from_formula(formula, D, smoother=smoother, **options).fit()


M, Y, BOOT = ols("m ~ t + x"), ols("y ~ t + m + x"), {"boot": True, "sims": 50}
AGREEING = {
    "probit": lambda: (M, glm("yb ~ t * m + g + bs(x, df=4)", "Binomial", "Probit"), {}),
    "text mediator": lambda: (glm("keen ~ t", "Binomial"), ols("y ~ t * keen"), BOOT),
    "counts": lambda: (glm("mc ~ t", "Poisson"), glm("time ~ t + mc", "Gamma", "Log"), {}),
    "levels": lambda: (
        *(ols("m ~ C(g, Sum) * x"), ols("y ~ g + m")),
        {"treat": "g", "control_value": "c", "treat_value": "a", "covariates": {"x": 1}},
    ),
    "logs": lambda: (ols("np.log(mp) ~ t"), ols("y ~ t + np.log(mp)"), {}),
    "curves": lambda: (M, ols("y ~ t + I(m**2 * w)"), BOOT),
    "weights": lambda: (*(smf.wls(f, D, weights=D.w).fit() for f in ("m ~ t", "y ~ t + m")), {}),
    "repeats": lambda: (
        *(glm(f, "Gaussian", freq_weights=D.copies) for f in ("m ~ t", "y ~ t + m")),
        {"cluster": "school"},
    ),
    "gaps": lambda: (M, ols("y ~ t + m + z"), {"dropobs": True, "robust_se": "HC0"}),
    "ordered": lambda: (ordered("rank ~ t + x"), ordered("grade ~ t + rank"), BOOT),
    "duration": lambda: (
        *(M, models.survreg("time ~ t + m", D, event="seen")),
        {"quantity": "location", **BOOT},
    ),
    "duration mediator": lambda: (models.survreg("mp ~ t", D), ols("y ~ t + mp"), {}),
    "negative binomial": lambda: (M, smf.negativebinomial("I(yc**2) ~ t + m", D).fit(disp=0), {}),
    "quantile": lambda: (M, smf.quantreg("y ~ t + m + x", D).fit(0.71), {}),
    "mixed": lambda: (mixed("mg ~ t"), mixed("yg ~ t + mg"), {}),
    "groups": lambda: (
        *(smf.ols("shared ~ tb", D.drop_duplicates("block")).fit(), mixed("yg ~ tb + shared + x")),
        {"treat": "tb"},
    ),
    "gam": lambda: (gam("m ~ t + g", ["x"]), gam("yb ~ t + g", ["m", "x"], "Binomial"), BOOT),
    "glmer": lambda: (mixed("mg ~ t"), models.glmer("yb ~ t + mg + (1 | block)", D), {}),
}


def check(model_m, model_y, options):
    result = mediate(model_m, model_y, **{"treat": "t", "sims": 200, "rng": 0} | options)
    return crosscheck(result, rng=0)


@pytest.mark.parametrize("case", AGREEING)
def test_r_agrees(case):
    check(*AGREEING[case]()).assert_ok()


DIFFERING = {
    "observed values": lambda: (M, ols("I(y + m**2) ~ t + m + I(m**2) + I(m > 1)"), {}),
    "as if they were the mediator": lambda: (ols("np.log(mp) ~ t"), ols("y ~ t + mp"), {}),
    "few clusters": lambda: (
        *linear_pair(D.assign(t=D.block % 2, few=D.block % 6), "m ~ t", "y ~ t + m"),
        {"cluster": "few", "sims": 400},
    ),
    "drops it": lambda: (M, glm("yc ~ t + m", "Poisson", exposure=10 * D.w), {}),
    'quantity="location"': lambda: (
        M,
        models.survreg("I(time**3) ~ t + m", D, dist="lognormal"),
        {},
    ),
}


@pytest.mark.parametrize("reason", DIFFERING)
def test_a_known_difference_fails_and_is_explained(reason):
    found = check(*DIFFERING[reason]())
    assert not found.ok
    assert any(reason in note for note in found.notes)


def test_when_r_stops_the_error_says_why():
    with pytest.raises(EstimationError, match=r"R stops.*has an offset"):
        check(M, glm("yc ~ t + m", "Poisson", exposure=D.w), BOOT)


def test_a_wrong_estimator_fails(monkeypatch):
    def at_the_mean(self, params):
        lines, means = self.lines(params), self.mediator_means(params)
        for t, (s,) in self.scenarios:
            yield self.outcome.link.mean(lines[t][0] + lines[t][1] * means[s])

    monkeypatch.setattr(NormalPredictor, "values", at_the_mean)
    assert not check(M, glm("I(1 * (y + 2 * m > 2)) ~ t + m", "Binomial", "Probit"), {}).ok


def test_linear_bootstrap_estimates_are_held_to_a_sliver_of_their_error():
    table = check(M, Y, BOOT).table.set_index("statistic")
    assert table.loc["estimate", "difference"].abs().max() < 1e-9
    assert table.loc["estimate", "tolerance"].max() < 0.01 * table.loc["std_error", "r"].min()


def test_names_and_values_like_r_calls_are_only_data():
    name, levels = 'assign("touched", 1, globalenv())', ['stop("a")', '"); stop("b']
    frame = D.assign(**{name: np.take(levels, D.t), "stop()": D.m})
    fits = linear_pair(frame, f"Q('stop()') ~ Q({name!r})", f"y ~ Q({name!r}) * Q('stop()')")
    check(*fits, {"treat": name}).assert_ok()
    assert not session.R["exists"]("touched")[0]


def test_fits_from_r_are_checked_and_the_session_is_left_alone():
    fits = [session.R["lm"](f, data=to_r(D)) for f in ("m ~ factor(t)", "y ~ t + m + poly(x, 2)")]
    before = list(session.R("set.seed(5); .Random.seed"))
    first, second = (check(*map(from_r, fits), {}) for _ in range(2))
    assert list(session.R(".Random.seed")) == before
    assert first.ok
    assert pickle.loads(pickle.dumps(first)).table.equals(second.table)


def test_the_manual_s_python_examples(capsys):
    names = {}
    for example in re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    assert "all agree" in capsys.readouterr().out


def test_the_manual_s_call_from_r_through_reticulate(tmp_path):
    (example,) = re.findall(r"```r\n(.*?)```", PAGE, re.DOTALL)
    # With two linear models, the ACME is the product of R's own coefficients.
    confirm = """
    a <- coef(lm(job_seek ~ treat + sex + age + marital, jobs))[["treat"]]
    b <- coef(lm(depress2 ~ treat + job_seek + sex + age + marital, jobs))[["job_seek"]]
    stopifnot(all.equal(result$d0, a * b), is.data.frame(effects), nrow(effects) == 10)
    # A fitter that looks up its caller's names has no Python caller here.
    fit <- pymediate$models$two_part("I(depress2 - 1) ~ treat", jobs)
    """
    script = tmp_path / "call.R"
    script.write_text(example + confirm, "utf-8")
    variables = os.environ | {"RETICULATE_PYTHON": sys.executable}
    run = subprocess.run(["Rscript", script], env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "Causal Mediation Analysis" in run.stdout
