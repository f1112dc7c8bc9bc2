# Fit the twins that twins.py wrote, and run the mediation package on them.

twin_packages <- c(
  lm = "stats", glm = "stats", glm.nb = "MASS", polr = "MASS", survreg = "survival",
  rq = "quantreg", lmer = "lme4", glmer = "lme4", gam = "mgcv"
)

missing_packages <- function(fitters) {
  needed <- c("mediation", twin_packages[unlist(fitters)])
  texts(Filter(function(name) !requireNamespace(name, quietly = TRUE), needed))
}

# A transformed term, whose values Python gives. A level crosses as the number in its label.
as_term <- function(term) {
  force(term)
  as_number <- function(x) if (is.numeric(x)) as.double(x) else as.double(substring(x, 2))
  function(...) {
    values <- do.call(term$evaluate, lapply(list(...), as_number))
    if (term$n_levels > 0) factor(values, seq_len(term$n_levels) - 1) else drop(values)
  }
}

# The data goes into the call itself, because mediate() evaluates that call again to resample.
fit_twin <- function(twin) {
  home <- new.env(parent = asNamespace("stats"))
  if (twin$fitter == "survreg") home$Surv <- survival::Surv
  data <- unpack_frame(twin$names, twin$columns)
  given <- twin$options
  arguments <- c(
    list(formula = as.formula(twin$formula, home), data = data),
    if ("w" %in% names(data)) list(weights = quote(w)),
    switch(twin$fitter,
      glm = ,
      gam = ,
      glmer = list(family = do.call(given$family, list(link = given$link))),
      polr = c(given, list(Hess = TRUE, control = list(reltol = 1e-11))),
      given
    )
  )
  if (twin$fitter == "glm") {
    # R cannot start every link by itself. A constant mean is in range under all of them.
    arguments$mustart <- rep(given$start, nrow(data))
    arguments$control <- glm.control(epsilon = 1e-12, maxit = 200)
  }
  if (twin$fitter == "gam") {
    # The smooths cross as bases with a fixed penalty, which is put into R's columns.
    to_ours <- qr.solve(twin$matrix, model.matrix(arguments$formula, data))
    arguments$H <- crossprod(to_ours, given$penalty %*% to_ours)
  }
  fitter <- call("::", as.name(twin_packages[[twin$fitter]]), as.name(twin$fitter))
  fit <- eval(as.call(c(fitter, arguments)))
  check_same_span(model.matrix(terms(fit), model.frame(fit)), twin)
  # mediate() sets variables in the model frame, which for a gam holds only the terms' values.
  if (twin$fitter == "gam") {
    fit$model[names(data)] <- data
    attr(fit$model, "terms") <- NULL
  }
  fit
}

check_same_span <- function(columns, twin) {
  ours <- if (twin$fitter == "polr") cbind(1, twin$matrix) else twin$matrix
  ranks <- vapply(list(ours, columns, cbind(ours, columns)), function(x) qr(x)$rank, 0)
  if (any(ranks != ranks[1])) stop("its coding of the terms gives another model")
}

# The estimate of each effect, and the SD and kurtosis of its draws.
summarize_effects <- function(result) {
  answer <- list()
  for (effect in c("d0", "d1", "z0", "z1", "tau", "n0", "n1")) {
    # An ordered outcome has a column of draws for each category, and no proportions.
    estimate <- result[[sub("tau", "tau.coef", effect)]]
    if (is.null(estimate)) next
    draws <- matrix(result[[paste0(effect, ".sims")]], ncol = length(estimate))
    answer[[effect]] <- c(estimate, apply(draws, 2, sd), colMeans(scale(draws)^4))
  }
  answer
}

run_twins <- function(twins, arguments, seed, n_repeats) {
  # The session's random stream and contrasts are put back afterwards.
  stream <- globalenv()$.Random.seed
  before <- options(contrasts = c("contr.treatment", "contr.poly"))
  # The terms' functions go on the search path, since a gam forgets its formula's environment.
  terms <- lapply(do.call(c, lapply(twins, `[[`, "functions")), as_term)
  attach(terms, name = "pymediate_terms")
  on.exit({
    detach("pymediate_terms")
    options(before)
    rm(".Random.seed", envir = globalenv())
    if (!is.null(stream)) assign(".Random.seed", stream, globalenv())
  })
  set.seed(seed)
  fits <- lapply(twins, fit_twin)
  run <- function(sims) {
    arguments$sims <- sims
    summarize_effects(do.call(mediation::mediate, c(fits, arguments)))
  }
  # A bootstrap's estimate rests on one simulated mediator, so only more calls steady it.
  estimates <- function(answer) lapply(answer, function(x) x[seq_len(length(x) / 3)])
  list(
    effects = run(arguments$sims),
    repeats = lapply(seq_len(n_repeats), function(k) estimates(run(2))),
    versions = paste0(getRversion(), ", with mediation ", utils::packageVersion("mediation"))
  )
}
