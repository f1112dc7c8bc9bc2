# The R side of every comparison. Python passes data frames and gets plain vectors back.
suppressMessages(library(mediation))

oracle_versions <- function() {
  others <- c("lme4", "mgcv", "nnet", "pscl", "quantreg", "survival", "timereg")
  packages <- c("base", "mediation", "sandwich", "boot", "MASS", others)
  versions <- vapply(packages, function(name) format(packageVersion(name)), "")
  setNames(versions, c("R", packages[-1]))
}

oracle_dataset <- function(name) {
  found <- new.env()
  data(list = name, package = "mediation", envir = found)
  droplevels(found[[name]])
}

# `family` is "lm", an R family with a link, or the name of a `fit_` function of another script.
# The data goes into the call itself, because mediate() evaluates that call again to resample.
oracle_fit <- function(data, formula, family, link, weights = "", precise = TRUE) {
  arguments <- list(formula = as.formula(formula, env = globalenv()), data = data)
  if (nzchar(weights)) arguments$weights <- as.name(weights)
  if (family == "lm") return(do.call("lm", arguments))
  fitter <- get0(paste0("fit_", family))
  if (!is.null(fitter)) return(fitter(arguments, link))
  arguments$family <- do.call(family, list(link = link))
  if (precise) arguments$control <- glm.control(epsilon = 1e-15, maxit = 200)
  # R cannot start these links by itself. It begins from a constant mean.
  if (family == "binomial" && link %in% c("log", "identity")) {
    arguments$mustart <- rep(0.4, nrow(data))
  }
  suppressWarnings(do.call("glm", arguments))
}

oracle_covariances <- function(fit, data, cluster) {
  types <- c("HC0", "HC1", "HC2", "HC3")
  robust <- lapply(setNames(types, types), function(type) sandwich::vcovHC(fit, type = type))
  clustered <- sandwich::vcovCL(fit, cluster = data[[cluster]])
  c(list(coefficients = coef(fit), model = vcov(fit), cluster = clustered), robust)
}

oracle_mediate <- function(model_m, model_y, seed, ...) {
  set.seed(seed)
  bridge$summarize_effects(suppressWarnings(suppressMessages(mediate(model_m, model_y, ...))))
}

# Efron's interval from boot.ci, on given resamples and leave-one-out estimates.
oracle_bca <- function(estimate, draws, left_out, level) {
  resamples <- list(t0 = estimate, t = matrix(draws), R = length(draws), call = quote(boot()))
  influence <- (length(left_out) - 1) * (mean(left_out) - left_out)
  interval <- boot::boot.ci(resamples, conf = level, type = "bca", L = influence)$bca
  # The ranks at which it reads the draws, as shares. It interpolates between them in its own way.
  list(shares = interval[2:3] / (length(draws) + 1))
}

# A mediator of each kind, and an outcome of each kind for each mediator. Means stay well inside
# their ranges, so that every link gives a valid fit.
simulate_glm <- function(n = 300) {
  set.seed(1)
  data <- data.frame(t = rbinom(n, 1, 0.5), x = runif(n, -1, 1), w = runif(n, 0.5, 2))
  data$school <- sample(30, n, replace = TRUE)
  respond <- function(signal) list(
    real = 6 + signal + rnorm(n, sd = 0.7),
    binary = rbinom(n, 1, 0.35 + 0.1 * pmin(pmax(signal, -1.5), 2.5)),
    counts = rpois(n, 6 + 1.2 * pmax(signal, -2)),
    positive = rgamma(n, shape = 30, scale = (6 + pmax(signal, -3)) / 30)
  )
  mediators <- respond(1.2 * data$t + 0.4 * data$x)
  for (kind in names(mediators)) {
    m <- data[[paste0("m_", kind)]] <- mediators[[kind]]
    outcomes <- respond(0.4 * data$t + 0.2 * data$x + 0.3 * (m - mean(m)) / sd(m))
    data[paste0("y_", names(outcomes), "_", kind)] <- outcomes
  }
  signif(data, 6)
}
