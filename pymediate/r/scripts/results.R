# A result of pymediate as an object of the mediation package, for exporting.py.

as_mediate <- function(effects, facts, categories) {
  # This registers the methods for the object.
  requireNamespace("mediation", quietly = TRUE)
  limits <- paste0(format(50 + c(-50, 50) * facts$conf.level, trim = TRUE), "%")
  result <- list()
  for (name in names(effects)) {
    effect <- effects[[name]]
    if (is.matrix(effect$ci)) rownames(effect$ci) <- limits else names(effect$ci) <- limits
    fields <- c(sub("tau", "tau.coef", name), paste0(name, c(".ci", ".p", ".sims")))
    result[fields] <- effect[c("estimate", "ci", "p", "sims")]
  }
  facts$notes <- as.character(facts$notes)
  facts[c("nobs", "sims")] <- lapply(facts[c("nobs", "sims")], as.integer)
  facts$model.y <- outcome_stand_in(facts$arms.agree, unlist(categories))
  structure(c(result, facts), class = if (is.null(categories)) "mediate" else "mediate.order")
}

# R's methods ask two things of the outcome model. Of an lm, they show one arm. And they sort the
# levels of an ordered response as text, which numbering keeps from changing their order.
outcome_stand_in <- function(arms_agree, categories) {
  if (is.null(categories)) return(structure(list(), class = if (arms_agree) "lm" else "list"))
  if (is.unsorted(categories)) {
    numbers <- formatC(seq_along(categories), width = nchar(length(categories)), flag = "0")
    categories <- paste0(numbers, ": ", categories)
  }
  list(model = data.frame(outcome = factor(categories, categories)))
}
