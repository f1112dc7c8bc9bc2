# The data, response and terms of a fitted model, for designs.py.

# The expression behind each column of a model frame, with its fitted state, such as knots.
variables_of <- function(frame) {
  model_terms <- attr(frame, "terms")
  written <- as.list(attr(model_terms, "variables"))[-1]
  fitted <- attr(model_terms, "predvars")
  fitted <- if (is.null(fitted)) written else as.list(fitted)[-1]
  lapply(seq_along(written), function(k) {
    list(written = written[[k]], fitted = fitted[[k]], values = frame[[k]])
  })
}

find_variable <- function(source, written) {
  Find(function(variable) identical(variable$written, written), source$variables)
}

same_values <- function(first, second) {
  if (!is.numeric(second)) return(identical(as.character(first), as.character(second)))
  isTRUE(all.equal(as.double(unclass(first)), as.double(unclass(second)), tolerance = 1e-8))
}

take_rows <- function(values, rows) if (is.matrix(values)) values[rows, ] else values[rows]

# A model frame holds log(x), and counterfactuals need x. That comes from the fit's data or, if
# the data is gone or has changed, from the frame's own plain columns. Either must give the frame.
find_source <- function(fit, frame, data) {
  variables <- variables_of(frame)
  home <- environment(formula(fit))
  original <- function() {
    if (is.null(data) && !isS4(fit) && is.data.frame(fit[["data"]])) data <- fit[["data"]]
    if (is.null(data)) data <- eval(getCall(fit)$data, home)
    height <- NROW(eval(variables[[1]]$written, data, home))
    whole <- if (is.data.frame(data)) as.data.frame(data) else list2DF(nrow = height)
    for (name in setdiff(all.vars(attr(frame, "terms")), names(whole))) {
      column <- tryCatch(eval(as.name(name), data, home), error = function(error) NULL)
      if (is.atomic(column) && NROW(column) == height) whole[[name]] <- column
    }
    whole
  }
  own <- function() frame[which(vapply(variables, function(v) is.name(v$written), TRUE))]
  for (candidate in list(original, own)) {
    found <- tryCatch(reproducing(candidate(), frame, variables, home), error = function(e) NULL)
    if (!is.null(found)) return(c(found, list(variables = variables, home = home)))
  }
  stop(
    "its data cannot be found, or has changed since it was fitted. Pass that data frame as ",
    "`data`, or fit the model again"
  )
}

reproducing <- function(data, frame, variables, home) {
  rows <- match(row.names(frame), row.names(data))
  stopifnot(!anyNA(rows))
  for (variable in variables) {
    stopifnot(same_values(take_rows(eval(variable$fitted, data, home), rows), variable$values))
  }
  # A model reads dates as numbers.
  data <- data[vapply(data, is_column, TRUE) & !duplicated(names(data))]
  data[] <- lapply(data, function(column) if (is.factor(column)) column else c(unclass(column)))
  list(data = data, rows = rows)
}

columns_in <- function(expression, source) intersect(all.vars(expression), names(source$data))

code_of <- function(written) {
  enc2utf8(if (is.name(written)) as.character(written) else deparse1(written))
}

is_categorical <- function(values) is.factor(values) || is.character(values) || is.logical(values)

as_categories <- function(values) {
  if (is.logical(values)) factor(values, c(FALSE, TRUE)) else droplevels(as.factor(values))
}

as_numbers <- function(values) matrix(as.double(unclass(values)), NROW(values))

describe_variable <- function(variable, source) {
  written <- variable$written
  labels <- if (is_categorical(variable$values)) levels(as_categories(variable$values))
  encode <- function(values) {
    if (is.null(labels)) as_numbers(values) else match(as.character(values), labels, 0) - 1
  }
  coders <- c("factor", "as.factor", "ordered", "as.ordered", "relevel", "C")
  list(
    code = code_of(written),
    columns = texts(columns_in(written, source)),
    levels = if (!is.null(labels)) texts(labels),
    is_coding = is.name(written) || code_of(written[[1]]) %in% coders,
    fitted = encode(variable$values),
    evaluate = function(names, columns) {
      encode(eval(variable$fitted, unpack_frame(names, columns), source$home))
    }
  )
}

# Each term as its variables, with the matrix that codes each categorical one.
describe_terms <- function(model_terms, source, contrasts = NULL) {
  written <- as.list(attr(model_terms, "variables"))[-1]
  variables <- lapply(written, find_variable, source = source)
  codings <- attr(model_terms, "factors")
  has_intercept <- attr(model_terms, "intercept") == 1
  is_coded <- vapply(variables, function(variable) is_categorical(variable$values), TRUE)
  # Without an intercept, the first categorical variable has a column for every level.
  if (!has_intercept) codings[utils::head(which(codings > 0 & is_coded), 1)] <- 2
  part <- function(k, term) {
    code <- code_of(written[[k]])
    if (!is_coded[k]) return(list(code = code, contrast = NULL))
    values <- variables[[k]]$values
    if (!is.factor(values)) values <- as_categories(values)
    if (!is.null(contrasts[[code]])) attr(values, "contrasts") <- contrasts[[code]]
    coding <- as.matrix(stats::contrasts(values, contrasts = codings[k, term] == 1))
    occurs <- levels(values) %in% levels(as_categories(variables[[k]]$values))
    list(code = code, contrast = as_numbers(coding[occurs, , drop = FALSE]))
  }
  products <- lapply(seq_along(attr(model_terms, "term.labels")), function(term) {
    lapply(unname(which(codings[, term] > 0)), part, term = term)
  })
  used <- if (length(products)) rowSums(codings) > 0 else FALSE
  list(
    variables = lapply(variables[used], describe_variable, source = source),
    terms = c(if (has_intercept) list(list()), products)
  )
}

# R's mediate() has a smooth for each arm through a `control` column, which is one minus the
# treatment. It becomes that expression, so that it follows the treatment.
as_complement <- function(by, model_terms, source) {
  labels <- attr(model_terms, "term.labels")
  if (!is.numeric(by$values) || code_of(by$written) %in% labels) return(by)
  for (other in Filter(function(v) code_of(v$written) %in% labels, source$variables)) {
    is_binary <- is.numeric(other$values) && all(other$values %in% 0:1)
    if (is_binary && same_values(1 - other$values, by$values)) {
      by$written <- by$fitted <- call("-", 1, other$fitted)
    }
  }
  by
}

describe_smooth <- function(smooth, model_terms, source) {
  labels <- setdiff(c(smooth$term, smooth$by), "NA")
  variables <- lapply(labels, function(label) find_variable(source, str2lang(label)))
  if (smooth$by != "NA") {
    variables[[length(labels)]] <- as_complement(variables[[length(labels)]], model_terms, source)
  }
  basis <- function(inputs) {
    inputs <- list2DF(setNames(inputs, labels))
    is_defined <- Reduce(`&`, lapply(inputs, function(x) !is.na(x) & !is.infinite(x)))
    columns <- matrix(NaN, nrow(inputs), smooth$last.para - smooth$first.para + 1)
    if (any(is_defined)) {
      columns[is_defined, ] <- mgcv::PredictMat(smooth, inputs[is_defined, , drop = FALSE])
    }
    columns
  }
  list(
    code = enc2utf8(smooth$label),
    columns = texts(unique(unlist(lapply(variables, function(v) columns_in(v$written, source))))),
    levels = NULL,
    is_coding = FALSE,
    fitted = basis(lapply(variables, `[[`, "values")),
    evaluate = function(names, columns) {
      data <- unpack_frame(names, columns)
      basis(lapply(variables, function(variable) eval(variable$fitted, data, source$home)))
    },
    inputs = lapply(variables, describe_variable, source = source)
  )
}

# `written` is the part of the left-hand side that is the response: the time, in Surv(time, event).
describe_response <- function(written, values, source) {
  numbers_in <- function(part) {
    if (is.call(part)) unlist(lapply(as.list(part)[-1], numbers_in)) else if (is.numeric(part)) part
  }
  list(
    code = code_of(written),
    columns = texts(columns_in(written, source)),
    is_bare = is.name(written) && NCOL(values) == 1,
    constants = as.double(numbers_in(written)),
    levels = if (is.factor(values)) texts(levels(values)),
    is_logical = is.logical(values),
    successes = if (NCOL(values) == 2) c(setdiff(colnames(values)[1], ""), "a success")[1],
    values = as_numbers(values) - is.factor(values)
  )
}
