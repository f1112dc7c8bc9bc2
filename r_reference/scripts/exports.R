# "function argument", for every export of the mediation package and every method that it registers.
oracle_exports <- function() {
  home <- asNamespace("mediation")
  functions <- sort(c(getNamespaceExports(home), getNamespaceInfo(home, "S3methods")[, 3]))
  pairs <- unlist(lapply(functions, function(name) paste(name, names(formals(home[[name]])))))
  setNames(as.list(seq_along(pairs)), pairs)
}
