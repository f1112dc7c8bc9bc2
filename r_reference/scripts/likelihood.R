# Ordered, nominal, count and censored models, for oracle_fit.
suppressMessages({
  library(MASS)
  library(survival)
})

# Responses of each kind. The times are rounded, so that many are tied.
simulate_likelihood <- function(n = 400) {
  set.seed(2)
  t <- rbinom(n, 1, 0.5)
  x <- rnorm(n)
  grade <- function(signal) c("a", "b", "c")[findInterval(signal + rnorm(n), c(0, 1)) + 1]
  m <- round(0.8 * t + 0.4 * x + rnorm(n), 4)
  m_grade <- grade(0.8 * t + 0.4 * x)
  m_time <- round(exp(0.5 * t + 0.2 * x) * rweibull(n, 3) + 0.01, 4)
  signal <- 0.3 * t + 0.5 * m + 0.2 * x
  data.frame(
    t, x = round(x, 4), m, m_grade, m_time,
    y = round(0.3 * t + c(a = 0, b = 1, c = 3)[m_grade] + m_time + rnorm(n), 4),
    grade = grade(signal),
    count = rnbinom(n, size = 2, mu = exp(0.5 + signal)),
    inflated = rnbinom(n, size = 4, mu = exp(1 + signal)) * rbinom(n, 1, plogis(1 - 0.8 * t)),
    clipped = round(pmin(pmax(signal + rnorm(n), 0), 2), 4),
    time = ceiling(10 * exp(signal) * rweibull(n, 2)) / 10,
    seen = rbinom(n, 1, 0.75),
    w = round(runif(n, 0.5, 2), 4),
    school = sample(40, n, replace = TRUE)
  )
}

as_factors <- function(data) {
  data[] <- lapply(data, function(column) if (is.character(column)) factor(column) else column)
  data
}

fit_polr <- function(arguments, link) {
  arguments$data <- as_factors(arguments$data)
  do.call("polr", c(arguments, method = link, Hess = TRUE))
}

fit_factor_lm <- function(arguments, link) {
  arguments$data <- as_factors(arguments$data)
  do.call("lm", arguments)
}

fit_multinom <- function(arguments, link) {
  do.call(nnet::multinom, c(arguments, trace = FALSE, reltol = 1e-15, Hess = TRUE, maxit = 1000))
}

fit_glm_nb <- function(arguments, link) {
  do.call("glm.nb", c(arguments, list(control = glm.control(epsilon = 1e-12, maxit = 100))))
}

fit_zeroinfl <- function(arguments, link) {
  do.call(pscl::zeroinfl, c(arguments, dist = link, reltol = 1e-15))
}

fit_survreg <- function(arguments, link) do.call("survreg", c(arguments, dist = link))

oracle_estimates <- function(fit, data) {
  if (inherits(fit, "polr")) {
    fit <- update(fit, start = c(coef(fit), fit$zeta), control = list(reltol = 1e-15))
  }
  if (inherits(fit, "survreg")) fit <- update(fit, control = survreg.control(rel.tolerance = 1e-13))
  scale <- if (inherits(fit, "survreg")) fit$scale else fit$theta
  list(
    coefficients = c(t(coef(fit)), fit$zeta),
    errors = sqrt(diag(vcov(fit))),
    scale = c(scale, NULL, 0)[1],
    log_likelihood = c(logLik(fit))
  )
}

oracle_sandwich_errors <- function(fit, data, cluster) {
  list(
    HC0 = sqrt(diag(sandwich::sandwich(fit))),
    cluster = sqrt(diag(sandwich::vcovCL(fit, cluster = data[[cluster]])))
  )
}
