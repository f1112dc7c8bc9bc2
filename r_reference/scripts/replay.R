# Scripts as their authors would run them: R's default fits, and one seed for several calls.

replay_fit <- function(data, model) {
  fit <- oracle_fit(data, model[[1]], model[[2]], model[[3]], model[[4]], precise = FALSE)
  fit$call$data <- data
  fit
}

# Each effect's estimate, limits, p-value and last draw, from the last of `calls` calls.
oracle_replay <- function(data, model_m, model_y, seed, calls, arguments) {
  fits <- lapply(list(model_m, model_y), replay_fit, data = data)
  if (!is.null(arguments$cluster)) arguments$cluster <- data[[arguments$cluster]]
  set.seed(seed)
  for (k in seq_len(calls)) {
    result <- suppressWarnings(suppressMessages(do.call(mediate, c(fits, arguments))))
  }
  effects <- c("d0", "d1", "d.avg", "z0", "z1", "z.avg", "tau", "n0", "n1", "n.avg")
  field <- function(suffix, read = identity) {
    unname(sapply(paste0(effects, suffix), function(name) read(result[[sub("^tau$", "tau.coef", name)]])))
  }
  list(
    estimate = field(""), conf_low = field(".ci", function(ci) ci[1]),
    conf_high = field(".ci", function(ci) ci[2]), p_value = field(".p"),
    last_draw = field(".sims", function(draws) draws[length(draws)]), next_uniform = runif(1)
  )
}

# Sums that weight each value by its position, so that one wrong value shows.
oracle_stream <- function(seed, size, n, means) {
  set.seed(seed)
  draws <- list(
    runif = runif(size), rnorm = rnorm(size),
    rbinom = rbinom(size, 1, seq(0, 1, length.out = size)),
    sample_int = sample.int(n, size, replace = TRUE), rpois = rpois(size, means), last = runif(1)
  )
  lapply(draws, function(values) sum(values * cos(seq_along(values))))
}

# The fitted values of an R call, which is the text of a test, and its coefficients by size.
oracle_formula <- function(data, call) {
  scope <- list2env(list(d = data, ns = splines::ns, bs = splines::bs, Surv = survival::Surv))
  fit <- suppressWarnings(suppressMessages(eval(str2lang(call), scope)))
  values <- if (inherits(fit, "survreg")) predict(fit, type = "lp") else fitted(fit)
  values <- as.matrix(values)[, 1]
  coefficients <- if (inherits(fit, "merMod")) lme4::fixef(fit) else coef(fit)
  list(n = length(values), fitted = unname(values[seq(1, length(values), 9)]), coefficients = sort(coefficients))
}

oracle_errors <- function(data, call) {
  list(errors = suppressWarnings(sqrt(diag(vcov(eval(str2lang(call), list(d = data)))))))
}
