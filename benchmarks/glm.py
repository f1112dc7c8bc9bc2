"""Linear and generalized linear models."""

from benchmarks.cases import Case, gamma, linear, logit, poisson, probit

BOOT = {"boot": True}
SEEK, M = linear("job_seek ~ treat"), linear("m ~ treat")
DEPRESS, EMPLOYED = "depress2 ~ treat", "employed ~ treat"
BY_ARM, AS_PROBIT = linear(f"{DEPRESS} * job_seek"), probit(f"{EMPLOYED} + job_seek")
AS_LOGIT = logit(f"{EMPLOYED} + job_seek")
LINEAR, EVENT = linear("y ~ treat * m"), logit("event ~ treat + m")

TARGETS = [
    Case("jobs, linear pair with interaction", "jobs", SEEK, BY_ARM, 500),
    Case("jobs, probit outcome", "jobs", SEEK, AS_PROBIT, 150),
    Case("jobs, logit outcome", "jobs", SEEK, AS_LOGIT, 100),
    Case("jobs, linear pair, bootstrap", "jobs", SEEK, BY_ARM, 400, options=BOOT),
    Case(
        "the same without interaction",
        "jobs",
        SEEK,
        linear(f"{DEPRESS} + job_seek"),
        5,
        "pyprocessmacro",
        BOOT,
    ),
    Case("jobs, logit outcome, bootstrap", "jobs", SEEK, AS_LOGIT, 100, options=BOOT),
]
CASES = [
    Case(
        "framing, probit outcome",
        "framing",
        linear("emo ~ treat"),
        probit("cong_mesg ~ treat * emo"),
    ),
    Case(
        "jobs, binary mediator", "jobs", probit("job_dich ~ treat"), logit(f"{EMPLOYED} + job_dich")
    ),
    Case(
        "jobs, count mediator", "jobs", poisson("job_disc ~ treat"), logit(f"{EMPLOYED} + job_disc")
    ),
    Case("jobs, Gamma mediator", "jobs", gamma("job_seek ~ treat"), AS_LOGIT),
    Case("jobs, squared mediator", "jobs", SEEK, logit(f"{EMPLOYED} + job_seek + I(job_seek**2)")),
    Case("jobs, threshold", "jobs", SEEK, linear(f"{DEPRESS} + job_seek + I(job_seek > 4)")),
    Case(
        "jobs, probit outcome, BCa", "jobs", SEEK, AS_PROBIT, options=BOOT | {"boot_ci_type": "bca"}
    ),
    Case("100 rows, logit outcome", "100x2", M, EVENT),
    Case("2,000 rows, 50 covariates, logit outcome", "2000x50", M, EVENT),
    Case("2,000 rows, 50 covariates, linear bootstrap", "2000x50", M, LINEAR, options=BOOT),
    Case("10,000 rows, linear pair, clusters", "10000x5", M, LINEAR, options={"cluster": "group"}),
    Case("10,000 rows, logit outcome, bootstrap", "10000x5", M, EVENT, options=BOOT),
    Case("50,000 rows, logit outcome", "50000x1", M, EVENT, 50),
    Case("1,000,000 rows, 10 covariates, logit outcome", "1000000x10", M, EVENT, 1, "the two fits"),
]
