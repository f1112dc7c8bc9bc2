# Quantile regression. `link` is the level.
suppressMessages(library(quantreg))

fit_rq <- function(arguments, link) {
  suppressWarnings(do.call("rq", c(arguments, tau = as.numeric(link))))
}

oracle_rq <- function(fit, data) {
  covariance <- suppressWarnings(summary(fit, se = "nid", covariance = TRUE))$cov
  list(coefficients = coef(fit), covariance = covariance)
}

# Both errors are skewed, and wider under treatment.
simulate_quantile <- function(n = 301) {
  set.seed(1)
  data <- data.frame(t = rbinom(n, 1, 0.5), x = runif(n, -1, 1))
  data$m <- with(data, 0.5 * t + 0.4 * x + (1 + 0.5 * t) * rgamma(n, 4) / 2)
  data$y <- with(data, 0.4 * t + 0.6 * m + 0.3 * x + (1 + 0.5 * t) * rgamma(n, 4) / 2)
  data$event <- with(data, rbinom(n, 1, plogis(-2 + 0.3 * t + 0.7 * m)))
  signif(data, 6)
}
