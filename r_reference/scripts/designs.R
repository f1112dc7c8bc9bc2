# The experimental designs, multimed, ivmediate and mediate_tsls.

# The numbers among a result's fields, without its draws.
design_fields <- function(result) {
  fields <- Filter(is.numeric, unclass(result))
  fields[!grepl("\\.sims$", names(fields))]
}

quietly_seeded <- function(call) {
  set.seed(1)
  suppressWarnings(suppressMessages(call))
}

oracle_design <- function(data, example, sims) {
  design_fields(quietly_seeded(switch(example,
    sed = mediate.sed("out", "med", "ttt", data[data$manip == 0, ]),
    sed_si = mediate.sed("depress2", "job_disc", "treat", data, SI = TRUE),
    sed_boot = mediate.sed("depress2", "job_disc", "treat", data, TRUE, sims, boot = TRUE),
    sed_framing = {
      data[c("english", "anx")] <- lapply(data[c("english", "anx")], as.numeric)
      mediate.sed("english", "anx", "treat", data, TRUE, sims, boot = TRUE)
    },
    pd_nint = mediate.pd("out", "med", "ttt", "manip", data, sims = sims),
    pd = mediate.pd("out", "med", "ttt", "manip", data, NINT = FALSE),
    ped = mediate.ped("out.enc", "med.enc", "ttt", "enc", data),
    ced = mediate.ced("Y2", "M1", "M2", "T1", "Z", data, sims = sims)
  )))
}

oracle_multimed <- function(data, example, sims, step) {
  run <- function(...) multimed(..., data = data, sims = sims, R2.by = step)
  covariates <- c("age", "educ", "gender", "income")
  if (example == "weighted") data$w <- data$age / mean(data$age)
  design_fields(quietly_seeded(switch(example,
    single = run("immigr", "emo", "p_harm", "treat", covariates),
    two = run("immigr", "emo", c("p_harm", "anti_info"), "treat", covariates),
    weighted = run("immigr", "emo", "p_harm", "treat", covariates, weight = "w"),
    parallel = run("out", "med", treat = "ttt", experiment = "manip", design = "parallel")
  )))
}

noncompliance_fits <- function(data, mediator, covariates) {
  fit <- function(formula, ...) oracle_fit(data, paste(formula, covariates), ...)
  family <- if (mediator == "job_dich") "binomial" else "lm"
  list(
    fit("comply ~ treat", "lm"),
    fit(paste(mediator, "~ comply + treat"), family, "logit"),
    fit(paste("depress2 ~", mediator, "* (comply + treat)"), "lm")
  )
}

run_ivmediate <- function(fits, mediator, sims, boot) {
  quietly_seeded(ivmediate(
    fits[[1]], fits[[2]], fits[[3]], ci = sims > 0, sims = sims, boot = boot,
    enc = "treat", treat = "comply", mediator = mediator
  ))
}

oracle_ivmediate <- function(data, mediator, covariates, sims, boot) {
  result <- run_ivmediate(noncompliance_fits(data, mediator, covariates), mediator, sims, boot)
  effects <- c("dc0", "dc1", "zc0", "zc1", "tauc")
  answer <- list(estimate = unlist(result[effects]))
  if (sims > 0) answer$sd <- sapply(result[paste0(effects, ".sims")], sd)
  answer
}

run_tsls <- function(model_m, model_y, ...) {
  quietly_seeded(mediate_tsls(model_m, model_y, treat = "t", ...))
}

oracle_tsls <- function(data) {
  fits <- lapply(c("m ~ t + z", "y ~ t + m"), oracle_fit, data = data, family = "lm")
  result <- run_tsls(fits[[1]], fits[[2]], cluster = factor(data$cluster))
  unclass(result)[c("d1", "z0", "tau.coef", "n0")]
}

# The data of the example on R's help page for mediate_tsls.
simulate_tsls <- function(n = 1000) {
  set.seed(123)
  data <- data.frame(z = sample(0:1, n, replace = TRUE), t = sample(0:1, n, replace = TRUE))
  hidden <- rnorm(n, mean = 1)
  data$m <- rnorm(n, mean = data$z * 0.3 + data$t * 0.2 + hidden * 0.7, sd = 0.2)
  data$y <- rnorm(n, mean = 5 + data$t - 3 * data$m + hidden)
  data$cluster <- sample(1:3, n, replace = TRUE)
  signif(data, 9)
}
