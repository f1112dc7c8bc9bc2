# The two stages of many-to-many-to-many mediation, one glmnet fit for each response.
# Columns are exposures x0, x1, ..., mediators m0, ..., outcomes y0, ... and the covariate age.

mmm_columns <- function(data, letters) {
  as.matrix(data[grepl(sprintf("^[%s][0-9]+$", letters), names(data))])
}

# Returns the slopes of all responses, one after another. glmnet scales the response inside, which
# changes its ridge term, so it gets one of deviation one. It also scales the penalty factors to
# a mean of one, which lambda undoes. A free covariate has the factor 0.
mmm_stage <- function(x, responses, age, strength, l1_ratio, age_factor) {
  factors <- c(rep(1, ncol(x)), age_factor)
  apply(responses, 2, function(y) {
    deviation <- sqrt(mean((y - mean(y))^2))
    fit <- glmnet::glmnet(cbind(x, age), y / deviation, alpha = l1_ratio,
                          lambda = strength * mean(factors), penalty.factor = factors,
                          control = list(thresh = 1e-22, maxit = 1e7))
    as.vector(coef(fit)) * deviation
  })
}

oracle_glmnet <- function(fit, data, strength, l1_ratio, age_factor) {
  stage <- function(predictors, responses) {
    mmm_stage(mmm_columns(data, predictors), mmm_columns(data, responses), data$age, strength,
              l1_ratio, age_factor)
  }
  list(first = as.vector(t(stage("x", "m"))), second = as.vector(t(stage("xm", "y"))))
}

# The indirect effects from a loop of cv.glmnet, at the strength of least error.
mmm_cv_glmnet <- function(data, l1_ratio, folds) {
  set.seed(1)
  foldid <- sample(rep_len(seq_len(folds), nrow(data)))
  stage <- function(x, responses) {
    apply(responses, 2, function(y) {
      fit <- glmnet::cv.glmnet(x, y, alpha = l1_ratio, foldid = foldid, nlambda = 50)
      as.vector(coef(fit, s = "lambda.min"))[-1]
    })
  }
  alpha <- stage(mmm_columns(data, "x"), mmm_columns(data, "m"))
  second <- stage(mmm_columns(data, "xm"), mmm_columns(data, "y"))
  as.vector(t(alpha %*% second[-seq_len(nrow(alpha)), ]))
}

# More exposures, and more mediators, than rows. The columns have different units.
simulate_mmm <- function(n = 30, q = 36, p = 32) {
  set.seed(1)
  age <- rnorm(n)
  x <- (matrix(rnorm(n * q), n) + 0.5 * age) %*% diag(runif(q, 0.5, 4))
  m <- 0.5 * x[, rep_len(1:6, p)] + age + matrix(rnorm(n * p), n)
  y <- m[, 1:3] - 0.5 * m[, 4:6] + 0.3 * x[, 7] + age + matrix(rnorm(n * 3), n)
  data <- data.frame(x, m + 10, 5 * y, 50 + 8 * age)
  names(data) <- c(paste0("x", 1:q - 1), paste0("m", 1:p - 1), paste0("y", 0:2), "age")
  signif(data, 5)
}
