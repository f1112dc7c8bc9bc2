# What from_r() reads from each class of fit, for importing.py.

describe_fit <- function(fit, data) {
  reader <- fit_readers[[class(fit)[1]]]
  loadNamespace(reader$package)
  frame <- model.frame(fit)
  source <- find_source(fit, frame, data)
  model_terms <- terms(fit)
  offsets <- c(
    as.list(attr(model_terms, "variables"))[1 + attr(model_terms, "offset")], getCall(fit)$offset
  )
  or_all <- function(values, default) if (is.null(values)) rep(default, nrow(frame)) else values
  found <- list(
    coefficients = if (!isS4(fit)) coef(fit),
    terms = model_terms,
    contrasts = if (!isS4(fit)) fit$contrasts,
    left = source$variables[[1]]$written,
    response = source$variables[[1]]$values,
    offset = as.double(or_all(model.offset(frame), 0)),
    weights = as.double(or_all(model.weights(frame), 1))
  )
  own <- reader$read(fit, found, source)
  found[names(own)] <- own
  if (any(found$weights != 1) && isFALSE(reader$takes_weights)) {
    stop("it has weights, which this kind of model cannot have here. Fit it without them")
  }
  list(
    kind = found$kind,
    formula = code_of(formula(fit)),
    data = pack_frame(source$data),
    rows = source$rows - 1,
    design = describe_terms(found$terms, source, found$contrasts),
    smooths = lapply(found$smooths, describe_smooth, found$terms, source),
    random = lapply(found$random, describe_terms, source = source),
    response = describe_response(found$left, found$response, source),
    offset_columns = texts(unlist(lapply(offsets, columns_in, source = source))),
    names = texts(names(found$coefficients)),
    coefficients = as.double(found$coefficients),
    predictor = as.double(found$predictor),
    offset = found$offset,
    weights = found$weights,
    details = found$details
  )
}

read_lm <- function(fit, found, source) list(kind = "lm", predictor = fit$fitted.values)

read_glm <- function(fit, found, source) {
  family <- family(fit)
  details <- list(family = family$family, link = family$link, converged = all(fit$converged))
  if (startsWith(family$family, "Negative Binomial")) {
    # The variance at a mean of one is 1 + alpha. mgcv keeps its theta apart.
    alpha <- if (is.null(family$getTheta)) family$variance(1) - 1 else 1 / family$getTheta(TRUE)
    details[c("family", "alpha")] <- list("negative.binomial", alpha)
  }
  kind <- if (inherits(fit, "negbin")) "negbin" else "glm"
  list(kind = kind, predictor = fit$linear.predictors, details = details)
}

read_gam <- function(fit, found, source) {
  if (!is.null(fit$paraPen) || any(vapply(fit$smooth, inherits, TRUE, "t2.smooth"))) {
    stop("it has paraPen or t2(), whose penalty cannot be rebuilt. Use s(), te() or ti()")
  }
  weights <- if (is.null(fit$full.sp)) fit$sp else fit$full.sp
  penalty <- matrix(0, length(coef(fit)), length(coef(fit)))
  used <- 0
  for (smooth in fit$smooth) {
    own <- smooth$first.para:smooth$last.para
    for (part in smooth$S) {
      used <- used + 1
      penalty[own, own] <- penalty[own, own] + weights[used] * part
    }
  }
  found <- read_glm(fit, found, source)
  found$details[c("penalty", "n_parametric")] <- list(penalty, fit$nsdf)
  c(found, list(terms = fit$pterms, smooths = fit$smooth))
}

read_polr <- function(fit, found, source) {
  list(
    kind = "polr", predictor = fit$lp,
    details = list(method = fit$method, thresholds = as.double(fit$zeta))
  )
}

read_survreg <- function(fit, found, source) {
  times <- unclass(found$response)
  has_scale <- nrow(fit$var) > length(coef(fit))
  is_plain <- is.character(fit$dist) && length(fit$scale) == 1 && is.null(fit$naive.var) &&
    has_scale == (fit$dist != "exponential") && all(found$offset == 0)
  if (!is_plain || attr(times, "type") != "right") {
    stop(
      "it has strata, clusters, an offset, a fixed scale, or censoring other than on the right. ",
      "Fit it without those, and pass cluster or robust_se to mediate()"
    )
  }
  if (!is.null(fit$y) && !same_values(times, unclass(fit$y))) {
    stop("its times have changed since it was fitted. Fit it again")
  }
  left <- if (is.call(found$left)) match.call(survival::Surv, found$left)$time else found$left
  list(
    kind = "survreg", predictor = fit$linear.predictors, left = left, response = times[, 1],
    details = list(dist = fit$dist, event = times[, 2], log_scale = log(fit$scale)[has_scale])
  )
}

read_rq <- function(fit, found, source) {
  if (!fit$method %in% c("br", "fn", "fnb", "pfn")) {
    stop("it is penalized or constrained. Fit it with the default method")
  }
  predictor <- found$response - fit$residuals
  list(kind = "rq", predictor = predictor, details = list(tau = fit$tau))
}

read_mixed <- function(fit, found, source) {
  groups <- lme4::getME(fit, "flist")
  if (length(groups) != 1) {
    stop("it has several grouping factors, and mediate() takes one. Keep the one that matters most")
  }
  fixed <- lme4::getME(fit, "X")
  modes <- as.matrix(lme4::ranef(fit, condVar = FALSE)[[1]])
  random <- lapply(lme4::findbars(formula(fit)), function(bar) terms(eval(call("~", bar[[2]]))))
  is_linear <- lme4::isLMM(fit)
  details <- list(
    group_name = enc2utf8(names(groups)),
    groups = pack_column(if (names(groups) %in% names(source$data)) {
      source$data[[names(groups)]][source$rows]
    } else {
      groups[[1]]
    }),
    random_matrix = as_numbers(do.call(cbind, lme4::getME(fit, "mmList"))),
    modes = as_numbers(modes[as.integer(groups[[1]]), , drop = FALSE]),
    covariances = unname(lapply(lme4::VarCorr(fit), function(v) as_numbers(v) / sigma(fit)^2)),
    family = family(fit)$family,
    link = family(fit)$link,
    is_reml = lme4::isREML(fit),
    is_laplace = is_linear || fit@devcomp$dims[["nAGQ"]] == 1
  )
  if (is_linear && any(found$offset != 0)) {
    stop("it has an offset, which a linear mixed model cannot have here. Subtract it instead")
  }
  list(
    kind = if (is_linear) "lmer" else "glmer", coefficients = lme4::fixef(fit),
    contrasts = attr(fixed, "contrasts"), predictor = fixed %*% lme4::fixef(fit) + found$offset,
    random = random, details = details
  )
}

# By exact class: a survey or robust fit derives from one of these, and is another model.
mixed_reader <- list(package = "lme4", read = read_mixed, takes_weights = FALSE)
fit_readers <- list(
  lm = list(package = "stats", read = read_lm),
  aov = list(package = "stats", read = read_lm),
  glm = list(package = "stats", read = read_glm),
  negbin = list(package = "MASS", read = read_glm),
  polr = list(package = "MASS", read = read_polr),
  survreg = list(package = "survival", read = read_survreg),
  rq = list(package = "quantreg", read = read_rq, takes_weights = FALSE),
  gam = list(package = "mgcv", read = read_gam),
  lmerMod = mixed_reader,
  lmerModLmerTest = mixed_reader,
  glmerMod = mixed_reader
)

fit_classes <- function() texts(names(fit_readers))
