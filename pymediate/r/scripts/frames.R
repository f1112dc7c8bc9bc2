# The R side of embedded.py and frames.py.

# An error comes back as a value, so that R prints nothing.
attempt <- function(target, ...) {
  tryCatch(
    list(value = suppressWarnings(suppressMessages(target(...)))),
    error = function(error) list(error = conditionMessage(error))
  )
}

texts <- function(values) as.list(enc2utf8(as.character(values)))

class_of <- function(object) if (is.data.frame(object)) "data.frame" else class(object)[1]

# scale() leaves a matrix of one column, which counts as a vector.
is_column <- function(column) {
  typeof(column) %in% c("logical", "integer", "double", "character") &&
    NCOL(column) == 1 && !inherits(column, "integer64")
}

pack_column <- function(column) {
  if (is.character(column) || is.factor(column)) {
    kind <- if (is.ordered(column)) "ordered" else if (is.factor(column)) "factor" else "character"
    labels <- setdiff(if (is.factor(column)) levels(column) else column, NA)
    return(list(kind = kind, values = match(column, labels) - 1, levels = texts(labels)))
  }
  if (inherits(column, c("Date", "POSIXct"))) {
    return(list(kind = "time", values = as.double(as.POSIXct(column))))
  }
  list(kind = typeof(column), values = as.double(unclass(column)))
}

unpack_column <- function(packed) {
  values <- packed$values
  values[is.na(values)] <- NA
  labels <- as.character(unlist(packed$levels))
  switch(packed$kind,
    character = labels[values + 1],
    factor = ,
    ordered = factor(values, seq_along(labels) - 1, labels, ordered = packed$kind == "ordered"),
    time = .POSIXct(values, "UTC"),
    as.vector(values, packed$kind)
  )
}

pack_frame <- function(data) {
  for (name in names(Filter(Negate(is_column), as.list(data)))) {
    stop("the column '", name, "' is not a vector of numbers, text, factors or times")
  }
  rows <- pack_column(attr(data, "row.names"))
  list(rows = rows, names = texts(names(data)), columns = unname(lapply(data, pack_column)))
}

unpack_frame <- function(names, columns) {
  list2DF(setNames(lapply(columns, unpack_column), unlist(names)))
}
