# Cox and additive hazards. mediate() takes neither, so these ask survival and timereg.

# `link` is the rule for ties.
fit_coxph <- function(arguments, link) {
  environment(arguments$formula) <- asNamespace("survival")
  control <- survival::coxph.control(eps = 1e-11, iter.max = 100)
  do.call(survival::coxph, c(arguments, list(ties = link, model = TRUE, control = control)))
}

fit_aalen <- function(arguments, link) {
  terms <- list(Surv = survival::Surv, const = timereg::const)
  environment(arguments$formula) <- list2env(terms, parent = globalenv())
  fit <- do.call(timereg::aalen, c(arguments, list(n.sim = 0, robust = 1)))
  fit$arguments <- arguments
  fit
}

# The benchmark's peer. Its data calls the event `seen`, and mediate() needs Surv in sight.
fit_hazards_peer <- function(arguments, link) {
  suppressMessages(library(survival))
  do.call("survreg", c(arguments, list(dist = "weibull")))
}

# The curves of the first rows, and the effects through the binary mediator `mb`.
hazards_cox <- function(fit, data, time) {
  curves <- function(rows, se = FALSE) survival::survfit(fit, newdata = rows, se.fit = se)
  survival <- function(curve) drop(summary(curve, times = time)$surv)
  rmst <- function(curve) {
    before <- curve$time < time
    drop(diff(c(0, curve$time[before], time)) %*% rbind(1, curve$surv[before, ]))
  }
  mediator <- glm(mb ~ t + x, binomial, data, control = glm.control(epsilon = 1e-14))
  effects <- function(quantity) {
    at <- function(arm, value) quantity(curves(transform(data, t = arm, mb = value)))
    y <- outer(0:1, 0:1, Vectorize(function(arm, governing) {
      share <- predict(mediator, transform(data, t = governing), type = "response")
      mean(share * at(arm, 1) + (1 - share) * at(arm, 0))
    }))
    c(y[, 2] - y[, 1], y[2, ] - y[1, ], y[2, 2] - y[1, 1])
  }
  first <- curves(data[1:5, ], se = TRUE)
  influence <- residuals(fit, "dfbeta")
  list(
    coefficients = coef(fit), model = vcov(fit), HC0 = crossprod(influence),
    cluster = crossprod(rowsum(influence, data$school)),
    survival = survival(first), survival_se = summary(first, times = time)$std.err,
    rmst = rmst(first), survival_effects = effects(survival), rmst_effects = effects(rmst)
  )
}

# The effects through `mb`, from each row's curve in its own stratum, which may follow `t` or `mb`.
hazards_strata <- function(fit, data, time) {
  curves <- function(rows, se = FALSE) {
    all <- survival::survfit(fit, newdata = rows, se.fit = se)
    row <- rep(seq_len(nrow(rows)), all$strata)
    sapply(split(seq_along(row), row), function(at) {
      at <- at[all$time[at] <= time]
      last <- max(at)
      area <- sum(diff(c(0, all$time[at], time)) * c(1, all$surv[at]))
      c(all$surv[last], area, if (se) all$surv[last] * all$std.err[last])
    })
  }
  mediator <- glm(mb ~ t + x, binomial, data, control = glm.control(epsilon = 1e-14))
  at <- lapply(0:1, function(arm) lapply(0:1, function(k) curves(transform(data, t = arm, mb = k))))
  effects <- function(k) {
    y <- outer(1:2, 0:1, Vectorize(function(arm, governing) {
      share <- predict(mediator, transform(data, t = governing), type = "response")
      mean(share * at[[arm]][[2]][k, ] + (1 - share) * at[[arm]][[1]][k, ])
    }))
    c(y[, 2] - y[, 1], y[2, ] - y[1, ], y[2, 2] - y[1, 1])
  }
  list(
    coefficients = coef(fit), model = vcov(fit), HC0 = crossprod(residuals(fit, "dfbeta")),
    survival_se = curves(data[1:5, ], se = TRUE)[3, ], survival = effects(1), rmst = effects(2)
  )
}

hazards_aalen <- function(fit, data) {
  list(coefficients = fit$gamma, plain = fit$var.gamma, robust = fit$robvar.gamma)
}

hazards_aalen_clustered <- function(fit, data) {
  fit$arguments$clusters <- data$school
  hazards_aalen(fit_aalen(fit$arguments), data)
}

# The mean and SD, over seeds, of the coefficients and both standard errors on tied `days`.
# timereg breaks the ties itself, unless events are first put in a random order within their day.
hazards_aalen_tied <- function(fit, data, seeds, reorder) {
  runs <- sapply(seq_len(seeds), function(seed) {
    set.seed(seed)
    arguments <- fit$arguments
    if (reorder) arguments$data$days <- data$days - 1e-5 * data$event * runif(nrow(data))
    again <- fit_aalen(arguments)
    c(again$gamma, sqrt(diag(again$var.gamma)), sqrt(diag(again$robvar.gamma)))
  })
  list(mean = rowMeans(runs), sd = apply(runs, 1, sd))
}

# `years` has no ties and `days` has many. No row enters at the time of an event.
simulate_hazards <- function(n = 300) {
  set.seed(1)
  data <- data.frame(t = rbinom(n, 1, 0.5), x = runif(n, -1, 1), off = runif(n, -0.5, 0.5))
  data$school <- sample(30, n, replace = TRUE)
  data$m <- 0.8 * data$t + 0.4 * data$x + rnorm(n)
  data$mb <- as.integer(data$m > 0.4)
  risk <- exp(0.4 * data$t + 0.5 * data$m + 0.4 * data$x + data$off - 0.5)
  death <- (rexp(n) / risk)^(1 / 1.3)
  data$years <- pmin(death, runif(n, 0.2, 3))
  data$event <- as.integer(death == data$years)
  data$days <- ceiling(30 * data$years)
  data$entry <- pmax(floor(runif(n, -1, 0.8) * data$days) - 0.5, 0)
  data <- signif(data, 6)
  data$g <- sample(c("a", "b", "c"), n, replace = TRUE)
  data
}
