# Mixed models. `link` is a link's name, or "poisson".
fit_lmer <- function(arguments, link) {
  arguments$REML <- link != "ml"
  suppressMessages(do.call(lme4::lmer, arguments))
}

fit_glmer <- function(arguments, link) {
  arguments$family <- if (link == "poisson") poisson() else binomial(link)
  suppressWarnings(suppressMessages(do.call(lme4::glmer, arguments)))
}

oracle_mixed <- function(fit, data) {
  list(
    fixed = lme4::fixef(fit), errors = sqrt(diag(as.matrix(vcov(fit)))), sigma = sigma(fit),
    departures = unlist(lme4::ranef(fit)[[1]])
  )
}

# The vignette's analysis of a school's mediator, whose two models have different data.
oracle_school <- function(fit, data, sims) {
  model_m <- oracle_fit(oracle_dataset("school"), "smorale ~ free", "lm", "")
  oracle_mediate(
    model_m, fit, 1,
    treat = "free", mediator = "smorale", control.value = 3, treat.value = 4, sims = sims
  )
}

simulate_multilevel <- function(n_groups = 40) {
  set.seed(6)
  g <- rep(seq_len(n_groups), sample(8:20, n_groups, replace = TRUE))
  n <- length(g)
  by_group <- function(sd) rnorm(n_groups, sd = sd)[g]
  data <- data.frame(g = g, t = rbinom(n, 1, 0.5), x = rnorm(n))
  data$m <- with(data, (0.8 + by_group(0.5)) * t + 0.3 * x + by_group(0.6) + rnorm(n))
  data$y <- with(data, 0.4 * t + (0.6 + by_group(0.3)) * m + 0.3 * x + by_group(0.7) + rnorm(n))
  data$event <- with(data, rbinom(n, 1, plogis(-1 + 0.4 * t + 0.6 * m + by_group(0.7))))
  data$count <- with(data, rpois(n, exp(-1.5 + 0.3 * t + 0.3 * m + by_group(0.7))))
  signif(data, 6)
}
