simulate_two_part <- function(n = 400) {
  set.seed(1)
  data <- data.frame(t = rbinom(n, 1, 0.5), x = runif(n, -1, 1), w = runif(n, 0.5, 2))
  data$school <- sample(30, n, replace = TRUE)
  data$m <- (rnorm(n) < 0.3 + 0.5 * data$t) * rlnorm(n, 0.4 * data$t + 0.3 * data$x, 0.6)
  signif(data, 6)
}

# `fit` is the model of being above zero. The amount is fitted on the rows that are.
oracle_two_part <- function(fit, data, formula, dist, is_weighted) {
  positive <- data[data$m > 0, ]
  if (!is_weighted) positive$w <- 1
  family <- if (dist == "gamma") "Gamma" else "lm"
  amount <- oracle_fit(positive, formula, family, "log", "w")
  errors <- function(part) {
    sqrt(diag(if (is_weighted) sandwich::vcovHC(part, type = "HC3") else vcov(part)))
  }
  list(coefficients = c(coef(fit), coef(amount)), errors = c(errors(fit), errors(amount)))
}
