# Generalized additive models. `link` is the family, with its default link.
suppressMessages(library(mgcv))

# The twin of statsmodels' BSplines(df=7, degree=3), for s(v, bs = "bs", k = 7, sp = 2 * alpha).
fit_bsplines <- function(arguments, link) {
  smoothed <- unique(vapply(interpret.gam(arguments$formula)$smooth.spec, `[[`, "", "term"))
  arguments$knots <- lapply(arguments$data[smoothed], function(values) {
    # Unless the knots are exact in binary, mgcv's penalty can be far from its integral.
    inner <- round(64 * unname(quantile(values, 1:3 / 4)))
    c(rep(floor(64 * min(values)), 4), inner, rep(ceiling(64 * max(values)), 4)) / 64
  })
  arguments$control <- list(scalePenalty = FALSE, epsilon = 1e-12)
  do.call("gam", c(arguments, family = link))
}

# The linear predictor and its standard error, as one variable runs far past its range.
oracle_curve <- function(fit, data, variable) {
  rows <- data[1:21, ]
  rows[[variable]] <- -10:10
  curve <- predict(fit, rows, se.fit = TRUE)
  list(eta = curve$fit, error = curve$se.fit)
}

simulate_gam <- function(n = 300) {
  set.seed(1)
  data <- data.frame(t = rbinom(n, 1, 0.5), x = runif(n, -2, 2))
  data$control <- 1 - data$t
  data$m <- with(data, 0.8 * t + sin(1.5 * x) + rnorm(n))
  signal <- with(data, 0.4 * t + 0.2 * x + (1 + 0.5 * t) * sin(m))
  data$y <- signal + rnorm(n)
  data$event <- rbinom(n, 1, plogis(signal))
  data$count <- rpois(n, exp(0.5 + 0.5 * signal))
  signif(data, 6)
}
