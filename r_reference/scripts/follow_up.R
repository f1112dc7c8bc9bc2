# The analyses of the help pages and the JSS vignette, and what follows mediate() up.
# `arguments` and `more` are R source, as they would stand in the calls.
read_arguments <- function(text) eval(parse(text = sprintf("list(%s)", text)))

# The help page's changes to jobs, with a continuous treatment that Python can rebuild.
with_example_columns <- function(data) {
  if (is.null(data$job_disc)) return(data)
  data$treat_cont <- data$treat + sqrt(2) * sin(seq_len(nrow(data)))
  data$job_disc <- as.factor(data$job_disc)
  data
}

fit_gam <- function(arguments, link) do.call(mgcv::gam, arguments)

# A model is written "formula; family; link", and then "; data set" if it has its own.
example_fits <- function(data, ...) {
  lapply(strsplit(c(...), "; *"), function(part) {
    own <- if (length(part) > 3) oracle_dataset(part[4]) else with_example_columns(data)
    oracle_fit(own, part[1], part[2], c(part[-(1:2)], "")[1], precise = FALSE)
  })
}

example_result <- function(data, model_m, model_y, arguments) {
  set.seed(1)
  fits <- example_fits(data, model_m, model_y)
  # test.modmed evaluates this call again, so the models go into it.
  suppressWarnings(suppressMessages(do.call("mediate", c(fits, read_arguments(arguments)))))
}

oracle_example <- function(fit, data, model_m, model_y, arguments) {
  do.call(oracle_mediate, c(example_fits(data, model_m, model_y), 1, read_arguments(arguments)))
}

oracle_medsens <- function(fit, data, model_m, model_y, arguments, more) {
  result <- example_result(data, model_m, model_y, arguments)
  answer <- unclass(do.call(medsens, c(list(result), read_arguments(more))))
  fields <- "^(rho$|(lower.|upper.)?[dz][01]$|err.cr|R2.*prod|r.square)"
  Filter(is.numeric, answer[grep(fields, names(answer))])
}

read_tests <- function(tests) {
  list(
    statistic = sapply(tests, `[[`, "statistic"),
    low = sapply(tests, function(test) test$conf.int[1]),
    high = sapply(tests, function(test) test$conf.int[2])
  )
}

oracle_tmint <- function(fit, data, model_m, model_y, arguments) {
  read_tests(list(test.TMint(example_result(data, model_m, model_y, arguments))))
}

oracle_modmed <- function(fit, data, model_m, model_y, arguments, more) {
  result <- example_result(data, model_m, model_y, arguments)
  read_tests(unclass(do.call(test.modmed, c(list(result), read_arguments(more)))))
}

# Two data sets with a treatment each. In the second, the mediators are moved a little.
example_datasets <- function(data) {
  second <- data
  for (name in c("emo", "p_harm")) second[[name]] <- data[[name]] + sin(seq_len(nrow(data)))
  list(T1 = cbind(data, T1 = data$treat), T2 = cbind(second, T2 = data$treat))
}

example_batch <- function(data, arguments) {
  set.seed(1)
  given <- c(list(example_datasets(data), c("T1", "T2")), read_arguments(arguments))
  suppressWarnings(suppressMessages(do.call(mediations, given)))
}

read_draws <- function(result, effect) {
  draws <- c(result[[paste0(effect, ".sims")]])
  c(result[[sub("tau", "tau.coef", effect)]], sd(draws), mean(scale(draws)^4))
}

oracle_mediations <- function(fit, data, arguments) {
  effects <- c("d0", "d1", "z0", "z1", "tau")
  read <- function(result) sapply(effects, read_draws, result = result, simplify = FALSE)
  unlist(lapply(unclass(example_batch(data, arguments)), read), recursive = FALSE)
}

oracle_amelidiate <- function(fit, data, arguments) {
  pooled <- amelidiate(example_batch(data, arguments))
  lapply(pooled[c("d0", "d0.ci", "z0", "z0.ci", "tau.coef", "tau.ci")], unname)
}
