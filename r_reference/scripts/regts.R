# Few rows, so that the priors matter.
simulate_regts <- function(n = 30) {
  set.seed(1)
  x <- matrix(rnorm(3 * n), n) + 0.6 * rnorm(n)
  z1 <- rnorm(n) + 0.4 * x[, 1]
  m <- x %*% rbind(c(0.8, 0, 0), c(0, -0.6, 0), 0) + matrix(rnorm(3 * n), n) + rnorm(n) + 0.5 * z1
  y <- 0.5 * x[, 3] + 0.6 * m[, 1] - 0.4 * m[, 2] + 0.3 * z1 + rnorm(n)
  data <- setNames(data.frame(x, m), paste0(rep(c("x", "m"), each = 3), 1:3))
  signif(cbind(data, z1, y, event = as.numeric(y + rnorm(n) > 0)), 6)
}

# The model of mediate_regts in JAGS, written row by row as the paper does.
regts_code <- function(is_full, is_binary, is_mixture) {
  laplace <- function(name, shrinkage, precision) {
    if (!is_mixture) {
      return(sprintf("%s ~ ddexp(0, %s * sqrt(%s))", name, shrinkage, precision))
    }
    sprintf(
      "v_%1$s ~ dexp(%2$s^2 / 2)\n%1$s ~ dnorm(0, %3$s / v_%1$s)", name, shrinkage, precision
    )
  }
  errors <- if (is_full) {
    # These partial correlations make the correlation matrix uniform (Lewandowski and others 2009).
    "for (k in 1:q) {
      rest[k, 1] <- 1 / tau[k]
      for (l in 1:(k - 1)) {
        u[k, l] ~ dbeta((q + 1 - l) / 2, (q + 1 - l) / 2)
        L[k, l] <- (2 * u[k, l] - 1) * sqrt(rest[k, l])
        L[l, k] <- 0
        rest[k, l + 1] <- rest[k, l] - L[k, l]^2
      }
      L[k, k] <- sqrt(rest[k, k])
    }
    P <- inverse(L %*% t(L))
    for (i in 1:n) { m[i, 1:q] ~ dmnorm(fitted[i, 1:q], P) }"
  } else {
    "for (i in 1:n) { for (k in 1:q) { m[i, k] ~ dnorm(fitted[i, k], tau[k]) } }"
  }
  outcome <- if (is_binary) {
    "t0 <- 1
    for (i in 1:n) { y[i] ~ dbern(phi(eta[i])) }
    for (h in 1:r) {
      # The prior is on the covariates' whole share of eta. They are orthogonal here.
      shared[h] <- inprod(z[, h], x %*% alpha + m %*% beta) / inprod(z[, h], z[, h])
      whole[h] ~ dnorm(0, 0.01 * mean(z[, h]^2))
      xi[h] <- whole[h] - shared[h]
    }"
  } else {
    "t0 ~ dgamma(1e-4, 1e-4)
    for (i in 1:n) { y[i] ~ dnorm(eta[i], t0) }
    for (h in 1:r) { xi[h] ~ dnorm(0, 1e-6) }"
  }
  paste(
    "model {", errors, outcome,
    "for (i in 1:n) {
      eta[i] <- inprod(z[i, ], xi) + inprod(x[i, ], alpha) + inprod(m[i, ], beta)
      for (k in 1:q) { fitted[i, k] <- inprod(z[i, ], psi[, k]) + inprod(x[i, ], gamma[, k]) }
    }
    for (k in 1:q) {
      tau[k] ~ dgamma(1e-4, 1e-4)
      for (h in 1:r) { psi[h, k] ~ dnorm(0, 1e-6) }
      lambda2[k] ~ dgamma(shape, rate)", laplace("beta[k]", "lambda2[k]", "t0"),
    "}
    for (j in 1:p) {
      lambda1[j] ~ dgamma(shape, rate)", laplace("alpha[j]", "lambda1[j]", "t0"),
    "for (k in 1:q) {", laplace("gamma[j, k]", "lambda1[j]", "tau[k]"), "} } }",
    sep = "\n"
  )
}

# Return a chain after burn-in, on the columns x1, ..., m1, ..., z1, ... and y, which it scales.
# `is_mixture` writes the priors as mixtures of normals, which lets JAGS's glm module draw blocks.
regts_chain <- function(data, is_full, is_mixture, burn, shape = 1, rate = 0.1) {
  scaled <- function(prefix) scale(as.matrix(data[startsWith(names(data), prefix)]))
  is_binary <- all(data$y %in% 0:1)
  given <- list(x = scaled("x"), m = scaled("m"), y = if (is_binary) data$y else c(scaled("y")))
  given$z <- cbind(rep(1, nrow(data)), if ("z1" %in% names(data)) scaled("z"))
  given <- c(given, list(n = nrow(data), p = ncol(given$x), q = ncol(given$m), r = ncol(given$z)))
  given <- c(given, list(shape = shape, rate = rate))
  if (is_mixture) {
    rjags::load.module("glm", quiet = TRUE)
    on.exit(rjags::unload.module("glm", quiet = TRUE))
  }
  code <- textConnection(regts_code(is_full, is_binary, is_mixture))
  on.exit(close(code), add = TRUE)
  start <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
  chain <- rjags::jags.model(code, given, start, n.adapt = 0, quiet = TRUE)
  rjags::adapt(chain, burn, end.adaptation = TRUE, progress.bar = "none")
  chain
}

# The direct, indirect, total indirect and total effects in scaled units, as [draw, effect].
regts_effects <- function(chain, draws) {
  kept <- rjags::jags.samples(chain, c("alpha", "beta", "gamma"), draws, progress.bar = "none")
  direct <- t(kept$alpha[, , 1])
  each <- lapply(seq_len(nrow(kept$beta)), function(k) t(kept$gamma[, k, , 1]) * kept$beta[k, , 1])
  joint <- Reduce(`+`, each)
  do.call(cbind, c(list(direct), each, list(joint, direct + joint)))
}

# `fit` only names the columns.
oracle_regts <- function(fit, data, is_full, shape, rate, draws) {
  data <- setNames(data[all.vars(formula(fit))], c("y", labels(terms(fit))))
  effects <- regts_effects(regts_chain(data, is_full, FALSE, 300, shape, rate), draws)
  squares <- sweep(effects, 2, colMeans(effects))^2
  error <- function(values) apply(values, 2, sd) / sqrt(coda::effectiveSize(values))
  list(
    mean = colMeans(effects), mean_error = error(effects),
    variance = colMeans(squares), variance_error = error(squares)
  )
}
